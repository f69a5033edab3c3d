#include "inference/predictor.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "core/error.h"
#include "core/format.h"
#include "distributed/communicator.h"
#include "engine/device.h"
#include "engine/device_memory.h"
#include "engine/engine.h"
#include "inference/extent_check.h"
#include "inference/reference_channels.h"
#include "inference/tensor_span.h"
#include "planner/memory_plan.h"
#include "platform/host_resources.h"
#include "platform/parallel.h"

namespace denoise::inference {
namespace {

engine::Model create_model(const LoadedModel& loaded_model, c10::Device device, bool use_flips) {
  const std::string weights_path = loaded_model.weights.path.string();
  engine::Model model(loaded_model.graph, /*seed=*/0, device);
  model.load_state(*loaded_model.weights.tensors, weights_path);
  spdlog::info("Running {} on {}{}", weights_path, engine::describe_device(device),
               use_flips ? ", averaged over 8 flips and rotations" : "");
  return model;
}

/// Returns four slices per reader thread, limited to kMaxPixelCount pixels over all channels.
int select_batch_size(const io::SliceReader& images, int channel_count) {
  constexpr int64_t kMaxPixelCount = int64_t{1} << 22;
  const int64_t max_batch_size =
      std::min(images.get_slice_count(), int64_t{4} * platform::get_thread_count());
  return static_cast<int>(std::clamp<int64_t>(
      kMaxPixelCount / (channel_count * images.get_extent().get_pixel_count()), 1, max_batch_size));
}

planner::Workload create_workload(const graph::Graph& graph, const io::SliceReader& images,
                                  int batch_size, CallerMemory caller_memory, bool use_flips) {
  const Bytes image_bytes = images.get_extent().get_pixel_count() * Bytes{sizeof(float)};
  const int input_count = graph.get_input_channel_count();
  const int output_count = graph.get_output_channel_count();
  // The stored slice, the input and the output. Flips add a transformed pair and the sum.
  int copy_count = use_flips ? 3 * (input_count + output_count) : 2 * input_count + output_count;
  if (input_count > 1) copy_count += input_count;               // in channels-last order
  if (input_count != output_count) copy_count += output_count;  // the reference channels
  const Bytes slice_bytes = copy_count * image_bytes + caller_memory.per_slice_bytes;
  const int reader_thread_count = std::min(batch_size, platform::get_thread_count());
  planner::Workload workload;
  workload.inference_extent = images.get_extent();
  workload.reservations = {
      {"images", batch_size * slice_bytes + caller_memory.fixed_bytes},
      {"reading", images.get_workspace_bytes(reader_thread_count) + images.get_index_bytes()}};
  return workload;
}

/// On a CPU, tiles of a few hundred MiB are as fast as larger ones. Without a memory budget, large
/// images are therefore planned with `reduced_budget_bytes`.
std::unique_ptr<engine::Engine> create_engine(engine::Model& model, engine::EngineOptions options,
                                              const planner::Workload& workload,
                                              distributed::Communicator& communicator,
                                              const std::stop_token& stop_token) {
  constexpr int64_t kLargeImagePixelCount = int64_t{768} * 768;
  constexpr Bytes kTileBytes = 384 * kMiB;
  const Bytes reduced_budget_bytes =
      std::max(kGiB, platform::query_resident_bytes() +
                         planner::compute_host_bytes(model.get_graph(), workload) + kTileBytes);
  if (model.get_device().is_cpu() && !options.memory_budget &&
      workload.inference_extent.get_pixel_count() > kLargeImagePixelCount &&
      reduced_budget_bytes < engine::query_usable_bytes(model.get_device())) {
    try {
      options.memory_budget = reduced_budget_bytes;
      return std::make_unique<engine::Engine>(model, options, workload, communicator, stop_token);
    } catch (const MemoryError&) {
      options.memory_budget.reset();  // the smallest tile exceeds `reduced_budget_bytes`
    }
  }
  return std::make_unique<engine::Engine>(model, options, workload, communicator, stop_token);
}

/// The mean of the outputs for the 8 flips and 90-degree rotations, each transformed back.
at::Tensor infer_with_flips(engine::Engine& engine, const at::Tensor& inputs,
                            int output_channel_count) {
  const std::array<std::vector<int64_t>, 4> flip_axes{{{}, {2}, {3}, {2, 3}}};
  const at::Tensor output_sum =
      at::zeros({inputs.size(0), output_channel_count, inputs.size(2), inputs.size(3)});
  for (const auto& [input_view, sum_view] :
       {std::pair{inputs, output_sum}, {inputs.transpose(2, 3), output_sum.transpose(2, 3)}}) {
    for (const std::vector<int64_t>& axes : flip_axes) {
      const at::Tensor flipped_inputs = input_view.flip(axes).contiguous();
      sum_view.add_(engine.run_inference(flipped_inputs).flip(axes));
    }
  }
  return output_sum.div_(8);
}

/// count_if has no early exit, so it vectorizes.
bool is_finite(std::span<const float> pixels) {
  return std::ranges::count_if(pixels, [](float value) { return !std::isfinite(value); }) == 0;
}

}  // namespace

struct Predictor::Impl {
  Impl(const LoadedModel& loaded_model, const InputSequence& inputs,
       const engine::EngineOptions& engine_options, const InferenceOptions& inference_options)
      : sequence(&inputs),
        use_flips(inference_options.use_flips),
        model(create_model(loaded_model, engine::initialize_device(engine_options, communicator),
                           use_flips)),
        max_batch_size(select_batch_size(inputs.get_reader(), inputs.get_stacked_channel_count())) {
  }

  /// The number of leading `slice_indices` that have one extent and fit in a batch.
  [[nodiscard]] int count_batch_slices(std::span<const int64_t> slice_indices) const {
    const io::SliceReader& images = sequence->get_reader();
    const Extent extent = images.get_slice_extent(slice_indices.front());
    int slice_count = 1;
    while (slice_count < std::min<int64_t>(max_batch_size, std::ssize(slice_indices)) &&
           images.get_slice_extent(slice_indices[slice_count]) == extent) {
      ++slice_count;
    }
    return slice_count;
  }

  distributed::SingleProcessCommunicator communicator;
  const InputSequence* sequence;
  bool use_flips;
  engine::Model model;
  int max_batch_size;
  std::unique_ptr<engine::Engine> engine;
};

Predictor::Predictor(const LoadedModel& model, const InputSequence& inputs,
                     const engine::EngineOptions& engine_options,
                     const InferenceOptions& inference_options, CallerMemory caller_memory,
                     const std::stop_token& stop_token)
    : impl_(std::make_unique<Impl>(model, inputs, engine_options, inference_options)) {
  if (inputs.get_stacked_channel_count() != model.graph.get_input_channel_count()) {
    throw InputError("{} has {}, but the model requires {}", inputs.get_reader().describe_slice(0),
                     format_count(inputs.get_stacked_channel_count(), "channel"),
                     model.graph.get_input_channel_count());
  }
  check_image_extents(model.graph, inputs.get_reader());
  const planner::Workload workload = create_workload(
      model.graph, inputs.get_reader(), impl_->max_batch_size, caller_memory, impl_->use_flips);
  impl_->engine =
      create_engine(impl_->model, engine_options, workload, impl_->communicator, stop_token);
}

Predictor::~Predictor() = default;

void Predictor::predict_slices(std::span<const int64_t> slice_indices,
                               const std::function<void(const PredictionBatch&)>& on_batch) {
  const InputSequence& sequence = *impl_->sequence;
  const io::SliceReader& images = sequence.get_reader();
  const int input_channel_count = impl_->model.get_graph().get_input_channel_count();
  const int output_channel_count = impl_->model.get_graph().get_output_channel_count();
  while (!slice_indices.empty()) {
    const Extent extent = images.get_slice_extent(slice_indices.front());
    const int slice_count = impl_->count_batch_slices(slice_indices);
    const at::Tensor stored_slices =
        at::empty({slice_count, input_channel_count, extent.height, extent.width});
    const at::Tensor inputs = at::empty(stored_slices.sizes());
    platform::parallel_for(slice_count, [&](int index) {
      const std::span<float> stored_pixels = get_pixels(stored_slices[index]);
      const std::span<float> input = get_pixels(inputs[index]);
      sequence.read_stacked_slices(slice_indices[index], stored_pixels);
      for (int channel = 0; channel < input_channel_count; ++channel) {
        sequence.get_map(slice_indices[index])
            .encode_input(io::get_channel(stored_pixels, extent, channel), extent,
                          io::get_channel(input, extent, channel));
      }
    });

    const at::Tensor outputs = impl_->use_flips
                                   ? infer_with_flips(*impl_->engine, inputs, output_channel_count)
                                   : impl_->engine->run_inference(inputs).contiguous();
    const at::Tensor reference_slices =
        select_reference_channels(stored_slices, output_channel_count);
    const PredictionBatch batch{slice_indices.first(slice_count), extent, output_channel_count,
                                get_pixels(reference_slices), get_pixels(outputs)};
    platform::parallel_for(slice_count, [&](int index) {
      if (!is_finite(batch.get_output(index))) {
        throw InputError(
            "the network's output for {} is not finite; check the input values and the weights",
            images.describe_slice(slice_indices[index]));
      }
      for (int channel = 0; channel < output_channel_count; ++channel) {
        sequence.get_map(slice_indices[index])
            .decode_output(io::get_channel(batch.get_input(index), extent, channel), extent,
                           io::get_channel(batch.get_output(index), extent, channel));
      }
    });
    on_batch(batch);
    slice_indices = slice_indices.subspan(slice_count);
  }
}

}  // namespace denoise::inference
