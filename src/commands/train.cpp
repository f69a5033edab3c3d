#include "commands/train.h"

#include <spdlog/spdlog.h>

#include <optional>
#include <string>
#include <vector>

#include "commands/resume.h"
#include "config/yaml_writer.h"
#include "data/sources/factory.h"
#include "engine/device.h"
#include "platform/logging.h"
#include "report/console_logger.h"
#include "report/report_writer.h"
#include "training/footprint.h"
#include "training/trainer.h"

namespace denoise::commands {
namespace {

/// The last line of a run's standard output.
std::string format_run_result(const checkpoint::TrainProgress& progress,
                              const checkpoint::CheckpointStore& store) {
  if (!progress.best_score) {
    return fmt::format("Best: none, as no validation PSNR is finite; the last checkpoint is {}",
                       store.get_path(checkpoint::get_checkpoint_id(progress.position)).string());
  }
  const checkpoint::Score& score = *progress.best_score;
  return fmt::format(
      "Best: {:.2f} dB (input {:.2f} dB), SSIM {:.4f}, {}{}in {}", score.val_psnr, score.input_psnr,
      score.val_ssim, score.is_initial ? "from the starting weights, " : "",
      score.is_worse_than_input()
          ? "worse than its input (`apply` rejects it unless --checkpoint names it directly), "
          : "",
      store.get_path(checkpoint::get_checkpoint_id(score)).string());
}

training::Trainer create_trainer(const ResolvedStart& start, c10::Device device,
                                 distributed::Communicator& communicator,
                                 const StopController& stop_controller,
                                 checkpoint::RunDirectory* run_directory) {
  const config::Settings& settings = start.settings;
  const training::TrainerOptions options = config::create_trainer_options(settings);
  const data::SourceOptions source_options{
      .fbp = settings.fbp,
      .gpu_index = engine::select_gpu_index(settings.engine.device, communicator),
      .seed = settings.seed,
      .disk_reserve_bytes =
          training::estimate_checkpoint_bytes(options, settings.checkpoint.keep_count)};
  return {options,
          data::open_data_source(settings.data, source_options),
          device,
          communicator,
          stop_controller.get_token(),
          run_directory,
          start.start_point};
}

void train_until_stopped(training::Trainer& trainer, StopController& stop_controller,
                         const std::vector<training::Listener*>& listeners) {
  // Outside the StopScope, so that the starting weights are never saved without their score.
  trainer.score_initial_weights(listeners);
  const StopScope stop_scope(stop_controller,
                             [&trainer] { trainer.get_checkpointer().save_on_stop(); });
  trainer.run_training(listeners);
}

}  // namespace

void run_train(const config::Settings& settings, const std::filesystem::path& resume_path,
               distributed::Communicator& communicator, StopController& stop_controller) {
  settings.data.validate_paths();
  run_train_on_device(settings, engine::initialize_device(settings.engine, communicator),
                      resume_path, communicator, stop_controller);
}

void run_train_on_device(const config::Settings& settings, c10::Device device,
                         const std::filesystem::path& resume_path,
                         distributed::Communicator& communicator, StopController& stop_controller,
                         const std::function<void(training::Trainer&)>& on_complete) {
  if (!communicator.is_root_rank()) {
    training::Trainer trainer =
        create_trainer(resolve_start(settings, nullptr, resume_path, communicator), device,
                       communicator, stop_controller, nullptr);
    train_until_stopped(trainer, stop_controller, {});
    return;
  }

  checkpoint::RunDirectory run_directory(settings.output_directory, settings.checkpoint,
                                         config::to_yaml(settings));
  platform::add_log_file(run_directory.get_path() / "train.log");
  const ResolvedStart start = resolve_start(settings, &run_directory, resume_path, communicator);
  run_directory.prune_checkpoints();
  const std::string device_name = engine::describe_device(device);
  const int rank_count = communicator.get_rank_count();
  spdlog::info("Training `{}` ({} parameters) on {}{}, into {}", settings.model.name,
               graph::count_parameters(settings.model.graph), device_name,
               rank_count > 1 ? fmt::format(", as rank 0 of {}", rank_count) : "",
               run_directory.get_path().string());

  training::Trainer trainer =
      create_trainer(start, device, communicator, stop_controller, &run_directory);
  {
    // Destroying `report_writer` completes the report, which must precede the result line.
    report::ConsoleLogger console_logger(settings.train.epoch_count);
    report::ReportWriter report_writer(settings, device_name, trainer.get_samples_per_epoch(),
                                       trainer.get_memory_plan());
    train_until_stopped(trainer, stop_controller, {&console_logger, &report_writer});
  }
  fmt::print("{}\n", format_run_result(trainer.get_progress(), run_directory.get_store()));
  if (on_complete) on_complete(trainer);
}

}  // namespace denoise::commands
