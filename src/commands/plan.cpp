#include "commands/plan.h"

#include <spdlog/spdlog.h>

#include <filesystem>
#include <optional>

#include "config/load.h"
#include "core/error.h"
#include "data/loader/data_loader.h"
#include "data/sources/factory.h"
#include "distributed/communicator.h"
#include "engine/device.h"
#include "engine/device_memory.h"
#include "engine/loss.h"
#include "engine/target.h"
#include "kernels/cuda/device.h"
#include "training/footprint.h"

namespace denoise::commands {
namespace {

constexpr Bytes kUnlimitedBudgetBytes = 1024 * kGiB;

planner::Workload measure_training_workload(const config::Settings& settings,
                                            const data::LoaderOptions& loader_options,
                                            std::optional<int> gpu_index) {
  const training::TrainerOptions options = config::create_trainer_options(settings);
  const Bytes checkpoint_bytes =
      training::estimate_checkpoint_bytes(options, settings.checkpoint.keep_count);
  const auto source =
      data::open_data_source(settings.data, {.fbp = settings.fbp,
                                             .gpu_index = gpu_index,
                                             .seed = settings.seed,
                                             .disk_reserve_bytes = checkpoint_bytes});
  const data::DataLoader loader(source, settings.data, loader_options);
  return training::create_workload(options, loader, gpu_index.has_value());
}

planner::Workload estimate_training_workload(const config::Settings& settings,
                                             const data::LoaderOptions& loader_options,
                                             bool is_gpu) {
  const Extent slice_extent = settings.bench.get_extent();
  if (!settings.data.lodopab_directory.empty()) {
    spdlog::info("{} does not exist; planning for LoDoPaB-CT with slices of {} x {}",
                 settings.data.lodopab_directory.string(), slice_extent.height, slice_extent.width);
  }
  const int patch_size = settings.data.patch_size;
  const training::WorkloadShape shape{
      settings.train.batch_size, patch_size > 0 ? Extent{patch_size, patch_size} : slice_extent,
      slice_extent};
  return training::create_workload(config::create_trainer_options(settings), shape,
                                   data::DataLoader::estimate_footprint(
                                       settings.data, settings.fbp, loader_options, slice_extent),
                                   is_gpu);
}

}  // namespace

bool has_data_source(const config::Settings& settings) {
  const data::DataOptions& options = settings.data;
  const bool has_paired_keys =
      options.is_paired() || !options.targets_path.empty() || !options.patient_list_path.empty() ||
      !options.validation_inputs_path.empty() || !options.validation_targets_path.empty();
  if (has_paired_keys) options.validate_paths();
  const std::filesystem::path& directory = options.lodopab_directory;
  if (options.is_paired() || std::filesystem::exists(directory)) return true;
  if (directory.empty() ||
      directory == config::load_builtin_settings("lodopab").data.lodopab_directory) {
    return false;
  }
  throw InputError(
      "`data.path` is {}, which does not exist; correct it, or use `--set data.path=null` to "
      "assume slices of `bench.side` pixels",
      directory.string());
}

PlannedRun plan_run(const config::Settings& settings) {
  const engine::EngineOptions& options = settings.engine;
  if (options.execution_mode == engine::ExecutionMode::kAutograd) {
    throw InputError(
        "`train.step` is `autograd`, which has no memory plan; the plan for `train.step: planned` "
        "also reports the memory that autograd requires");
  }
  distributed::SingleProcessCommunicator communicator;
  const std::optional<int> gpu_index = engine::select_gpu_index(options.device, communicator);
  const bool is_gpu = gpu_index.has_value();
  PlannedRun run;
  std::optional<c10::Device> device;  // empty for a GPU that is unusable on this host
  if (is_gpu && kernels::cuda::get_device_error(*gpu_index)) {
    engine::initialize_threads(options, communicator);
    run.target = engine::make_target(options, /*is_gpu=*/true, /*has_bf16=*/true);
  } else {
    device = engine::initialize_device(options, communicator);
    run.target = engine::make_target(options, *device);
  }
  const data::LoaderOptions loader_options{.batch_size = settings.train.batch_size,
                                           .seed = settings.seed,
                                           .max_queue_bytes = training::compute_max_queue_bytes(
                                               config::create_trainer_options(settings), device)};
  run.workload = has_data_source(settings)
                     ? measure_training_workload(settings, loader_options, gpu_index)
                     : estimate_training_workload(settings, loader_options, is_gpu);

  engine::add_loss_requirements(run.workload, options.loss, settings.model.graph, is_gpu);
  const Bytes usable_bytes = device ? engine::query_usable_bytes(*device) : kUnlimitedBudgetBytes;
  const Bytes allocated_bytes = is_gpu ? 0 : engine::query_allocated_bytes(c10::kCPU);
  const planner::MemoryLimits limits{
      .budget_bytes = options.memory_budget.value_or(usable_bytes),
      .runtime_bytes = engine::estimate_runtime_bytes(run.target, allocated_bytes)};
  run.plan = planner::plan_memory(settings.model.graph, run.target, run.workload, limits);
  return run;
}

}  // namespace denoise::commands
