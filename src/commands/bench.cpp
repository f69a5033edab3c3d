#include "commands/bench.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/rand.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <vector>

#include "core/error.h"
#include "data/loader/data_loader.h"
#include "distributed/communicator.h"
#include "engine/device.h"
#include "engine/engine.h"
#include "inference/tensor_span.h"
#include "platform/progress_bar.h"
#include "training/footprint.h"
#include "training/train_state.h"

namespace denoise::commands {
namespace {

constexpr double kMinBenchSeconds = 3;
constexpr int kMinBenchStepCount = 3;
constexpr int kMaxQueuedStepCount = 10;
constexpr optim::StepHyperparameters kBenchHyperparameters{.optimizer = optim::OptimizerType::kAdam,
                                                           .learning_rate = 1e-6};

/// Allocating as much as the data loader makes a memory budget yield the same plan as in training.
data::LoaderFootprint estimate_loader_footprint(const config::Settings& settings,
                                                c10::Device device) {
  data::DataOptions data_options = settings.data;
  data_options.patch_size = 0;
  const Bytes max_queue_bytes =
      training::compute_max_queue_bytes(config::create_trainer_options(settings), device);
  return data::DataLoader::estimate_footprint(
      data_options, settings.fbp,
      {.batch_size = settings.train.batch_size, .max_queue_bytes = max_queue_bytes},
      settings.bench.get_extent());
}

/// Writes uniformly random inputs and targets to the start of `buffer`, and returns views of them.
/// The values of a slice depend only on `seed` and its index.
std::pair<at::Tensor, at::Tensor> generate_slices(const at::Tensor& buffer,
                                                  const graph::Graph& graph, Extent extent,
                                                  uint64_t seed, int first_index, int slice_count) {
  const int input_count = graph.get_input_channel_count();
  const int output_count = graph.get_output_channel_count();
  const auto view_images = [&](int64_t channel_offset, int channel_count) {
    const int64_t pixel_count = slice_count * extent.get_pixel_count();
    return buffer.narrow(0, channel_offset * pixel_count, channel_count * pixel_count)
        .view({slice_count, channel_count, extent.height, extent.width});
  };
  const at::Tensor inputs = view_images(0, input_count);
  const at::Tensor targets = view_images(input_count, output_count);
  for (int index = 0; index < slice_count; ++index) {
    const at::Generator generator = at::detail::createCPUGenerator(seed + first_index + index);
    inputs[index].uniform_(0, 1, generator);
    targets[index].uniform_(0, 1, generator);
  }
  return {inputs, targets};
}

/// On a GPU, several steps are timed together, because in training the host enqueues a step while
/// the previous one is running.
double measure_median_step_seconds(const std::function<void()>& run_step, c10::Device device,
                                   const BenchOptions& options) {
  const int warmup_step_count = options.warmup_step_count.value_or(device.is_cpu() ? 1 : 3);
  const int min_step_count = options.step_count.value_or(kMinBenchStepCount);
  const double min_seconds = options.step_count ? 0 : kMinBenchSeconds;
  platform::ProgressBar progress_bar("bench", warmup_step_count + min_step_count, "steps");
  for (int step_index = 0; step_index < warmup_step_count; ++step_index) {
    run_step();
    progress_bar.update(step_index + 1);
  }
  engine::synchronize_device(device);

  const int group_size =
      device.is_cpu()
          ? 1
          : std::min(options.step_count.value_or(kMaxQueuedStepCount), kMaxQueuedStepCount);
  std::vector<double> step_seconds;
  double total_seconds = 0;
  for (int completed_count = 0; completed_count < min_step_count || total_seconds < min_seconds;
       completed_count += group_size) {
    const auto start_time = std::chrono::steady_clock::now();
    for (int step_index = 0; step_index < group_size; ++step_index) run_step();
    engine::synchronize_device(device);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_time;
    total_seconds += elapsed.count();
    step_seconds.push_back(elapsed.count() / group_size);
    progress_bar.update(warmup_step_count + completed_count + group_size);
  }
  std::ranges::sort(step_seconds);
  return (step_seconds[step_seconds.size() / 2] + step_seconds[(step_seconds.size() - 1) / 2]) / 2;
}

double compute_gradient_norm(const engine::Model& model) {
  const at::Tensor gradients = model.get_flat_gradients().cpu();
  double squared_sum = 0;
  for (const double value : inference::get_pixels(gradients)) squared_sum += value * value;
  return std::sqrt(squared_sum);
}

void validate_bench_options(const BenchOptions& options) {
  if (options.step_count.value_or(1) < 1) {
    throw InputError("--steps is {}, expected at least 1", *options.step_count);
  }
  if (options.warmup_step_count.value_or(0) < 0) {
    throw InputError("--warm-up is {}, expected at least 0", *options.warmup_step_count);
  }
}

}  // namespace

BenchResult run_bench(const config::Settings& settings, const BenchOptions& options) {
  validate_bench_options(options);
  distributed::SingleProcessCommunicator communicator;
  const c10::Device device = engine::initialize_device(settings.engine, communicator);
  const Extent extent = settings.bench.get_extent();
  const int batch_size = settings.train.batch_size;
  const int64_t batch_pixel_count = batch_size * extent.get_pixel_count();
  const graph::Graph& graph = settings.model.graph;
  const int input_count = graph.get_input_channel_count();
  const int output_count = graph.get_output_channel_count();
  int64_t float_count = input_count * batch_pixel_count;
  planner::Workload workload;
  if (options.is_inference) {
    workload.inference_extent = extent;
    // Inputs with several channels are copied into channels-last order.
    const int copy_count = output_count + (input_count > 1 ? input_count : 0);
    workload.reservations = {{"outputs", copy_count * batch_pixel_count * Bytes{sizeof(float)}},
                             {"images", float_count * Bytes{sizeof(float)}}};
  } else {
    data::LoaderFootprint loader_footprint = estimate_loader_footprint(settings, device);
    float_count = std::max(
        loader_footprint.is_on_demand ? 0 : (input_count + output_count) * batch_pixel_count,
        compute_total_bytes(loader_footprint.reservations) / Bytes{sizeof(float)});
    loader_footprint.reservations = {{"images", float_count * Bytes{sizeof(float)}}};
    workload =
        training::create_workload(config::create_trainer_options(settings),
                                  {batch_size, extent, extent}, loader_footprint, !device.is_cpu());
    workload.inference_extent = {};  // the benchmark does not validate
  }

  engine::Model model(graph, settings.seed, device);
  engine::Engine engine(model, settings.engine, workload, communicator);

  const at::Tensor buffer = at::rand({float_count}, at::detail::createCPUGenerator(settings.seed));
  BenchResult result{.device_name = engine::describe_device(device)};
  if (options.is_inference) {
    const at::Tensor inputs = buffer.view({batch_size, input_count, extent.height, extent.width});
    result.seconds_per_slice =
        measure_median_step_seconds([&] { engine.run_inference(inputs); }, device, options) /
        batch_size;
  } else {
    const engine::BatchReader reader{
        batch_size,
        std::bind_front(generate_slices, buffer, std::cref(graph), extent, settings.seed)};
    const auto images = reader.read_slices(0, workload.is_batch_streamed ? 0 : batch_size);
    training::TrainState state(model, engine, settings.optimizer,
                               {model.get_graph(), {}, settings.engine.loss});
    std::optional<double> first_gradient_norm;
    const auto run_step = [&] {
      const engine::StepResult step_result = workload.is_batch_streamed
                                                 ? engine.train_step(reader)
                                                 : engine.train_step(images.first, images.second);
      if (!first_gradient_norm) first_gradient_norm = compute_gradient_norm(model);
      state.apply_step(step_result, batch_size, kBenchHyperparameters);
    };
    result.seconds_per_slice = measure_median_step_seconds(run_step, device, options) / batch_size;
    result.gradient_norm = first_gradient_norm.value_or(0);
  }
  result.peak_bytes = engine.measure_peak_bytes();
  result.planned_peak_bytes = engine.get_planned_peak_bytes();
  return result;
}

}  // namespace denoise::commands
