#include "training/footprint.h"

#include <algorithm>
#include <limits>

#include "core/error.h"
#include "engine/device_memory.h"
#include "inference/extent_check.h"
#include "io/slice_reader.h"
#include "optim/optimizer.h"
#include "planner/training_plan.h"

namespace denoise::training {
namespace {

constexpr Bytes kFloatBytes = sizeof(float);

Bytes compute_parameter_bytes(const graph::Graph& graph) {
  return kFloatBytes * graph::count_parameters(graph);
}

Bytes estimate_muon_bytes(const TrainerOptions& options, bool is_gpu) {
  // Muon multiplies matrices through LibTorch, which then loads its BLAS library.
  const Bytes library_bytes = is_gpu ? planner::kCublasBytes : 8 * kMiB;
  const Bytes workspace_bytes =
      optim::Muon(options.model.graph, options.optimizer).compute_workspace_bytes();
  return workspace_bytes > 0 ? workspace_bytes + library_bytes : 0;
}

Bytes estimate_report_bytes(Extent validation_extent, int64_t validation_slice_count,
                            int channel_count) {
  // Each pixel is stored as a float, and in up to four copies of its text encoding.
  constexpr Bytes kBytesPerPixel = kFloatBytes + 8;
  constexpr int kImagesPerSlice = 3;  // input, output and target
  const int64_t image_count = kImagesPerSlice * count_preview_channels(channel_count) *
                              std::min<int64_t>(kPreviewSliceCount, validation_slice_count);
  const Extent preview_extent = io::compute_center_crop(validation_extent, kPreviewSize).extent;
  return kBytesPerPixel * image_count * preview_extent.get_pixel_count() + kMiB;
}

/// The engine copies images with several channels into channels-last order.
Bytes estimate_channels_last_bytes(const graph::Graph& graph, const WorkloadShape& shape,
                                   bool is_streamed) {
  const auto count_copies = [](int channel_count) { return channel_count > 1 ? channel_count : 0; };
  const int64_t slice_pixel_count = shape.training_extent.get_pixel_count();
  int64_t pixel_count = shape.batch_size * slice_pixel_count;
  if (is_streamed)
    pixel_count = std::min(pixel_count, std::max(data::kMaxOnDemandPixelCount, slice_pixel_count));
  return kFloatBytes * pixel_count *
         (count_copies(graph.get_input_channel_count()) +
          count_copies(graph.get_output_channel_count()));
}

Bytes estimate_validation_bytes(const graph::Graph& graph, Extent extent) {
  const int input_count = graph.get_input_channel_count();
  const int output_count = graph.get_output_channel_count();
  int channel_count = output_count;
  if (input_count > 1) channel_count += input_count;               // in channels-last order
  if (input_count != output_count) channel_count += output_count;  // the reference channels
  return kFloatBytes * channel_count * data::compute_validation_batch_size(extent) *
         extent.get_pixel_count();
}

/// The memory that training requires in addition to the engine's and the data loader's.
std::vector<MemoryReservation> list_memory_reservations(const TrainerOptions& options,
                                                        const WorkloadShape& shape, bool is_gpu,
                                                        int rank_count) {
  const Bytes parameter_bytes = compute_parameter_bytes(options.model.graph);
  Bytes max_tensor_bytes = 0;
  for (const graph::Parameter& parameter : graph::list_parameters(options.model.graph)) {
    max_tensor_bytes = std::max(max_tensor_bytes, kFloatBytes * parameter.element_count);
  }
  std::vector<MemoryReservation> reservations{
      {.name = "optimizer",
       .size_bytes = optim::Optimizer::kStateVectorCount * parameter_bytes +
                     estimate_muon_bytes(options, is_gpu),
       .is_on_device = true},
      // Tensors are copied to the host one at a time. 1 MiB is for the manifest and file buffers.
      {"checkpoints", max_tensor_bytes + kMiB},
      {"validation", estimate_validation_bytes(options.model.graph, shape.validation_extent)},
      {"report", estimate_report_bytes(shape.validation_extent, shape.validation_slice_count,
                                       options.model.graph.get_output_channel_count())},
  };
  // The gradients on the host, the communicator's staging buffer and MPI's internal copy.
  if (rank_count > 1) reservations.push_back({"all-reduce", 3 * parameter_bytes});
  return reservations;
}

void check_channel_counts(const graph::Graph& graph, data::SampleChannels channels) {
  if (channels ==
      data::SampleChannels{graph.get_input_channel_count(), graph.get_output_channel_count()})
    return;
  throw InputError("the data has {} input and {} target channels, but the network has {} and {}",
                   channels.input_count, channels.target_count, graph.get_input_channel_count(),
                   graph.get_output_channel_count());
}

}  // namespace

Bytes compute_max_queue_bytes(const TrainerOptions& options, std::optional<at::Device> device,
                              engine::LocalRankCounts local_ranks) {
  constexpr Bytes kMinQueueBytes = 16 * kMiB;  // twice the buffer of an on-demand stream
  constexpr Bytes kRuntimeBytes = 320 * kMiB;  // the program and its minor reservations
  constexpr int kParameterCopyCount = 8;       // with gradients, optimizer and kernel states
  if (options.engine.execution_mode == engine::ExecutionMode::kAutograd) {
    return std::numeric_limits<Bytes>::max();
  }
  Bytes limit_bytes =
      engine::query_usable_bytes(device.value_or(at::kCPU), local_ranks.device_rank_count);
  limit_bytes =
      std::min({limit_bytes, engine::query_usable_bytes(at::kCPU, local_ranks.node_rank_count),
                options.engine.memory_budget.value_or(limit_bytes)});
  const Bytes model_bytes = kParameterCopyCount * compute_parameter_bytes(options.model.graph);
  return std::max(kMinQueueBytes, (limit_bytes - kRuntimeBytes - model_bytes) / 4);
}

planner::Workload create_workload(const TrainerOptions& options, const WorkloadShape& shape,
                                  const data::LoaderFootprint& loader_footprint, bool is_gpu,
                                  int rank_count) {
  planner::Workload workload =
      planner::create_workload(shape.batch_size, shape.training_extent, shape.validation_extent,
                               {loader_footprint.reservations,
                                list_memory_reservations(options, shape, is_gpu, rank_count)});
  workload.is_batch_streamed = loader_footprint.is_on_demand;
  const Bytes copy_bytes =
      estimate_channels_last_bytes(options.model.graph, shape, workload.is_batch_streamed);
  if (copy_bytes > 0) workload.reservations.push_back({"channels-last batch", copy_bytes});
  return workload;
}

planner::Workload create_workload(const TrainerOptions& options, const data::DataLoader& loader,
                                  bool is_gpu, int rank_count) {
  check_channel_counts(options.model.graph, loader.get_channels());
  inference::check_image_extents(options.model.graph, *loader.get_validation_dataset().inputs);
  const auto global_batch_size =
      std::min<int64_t>(options.train.batch_size, loader.get_samples_per_epoch());
  const WorkloadShape shape{static_cast<int>(ceil_div(global_batch_size, rank_count)),
                            loader.get_training_extent(), loader.get_validation_extent(),
                            loader.get_validation_dataset().size()};
  return create_workload(options, shape, loader.compute_footprint(), is_gpu, rank_count);
}

Bytes estimate_checkpoint_bytes(const TrainerOptions& options, std::optional<int> keep_count) {
  // The best checkpoint, two mid-epoch checkpoints, and one that is being written.
  constexpr int kAdditionalCheckpointCount = 4;
  const int epoch_count = options.train.epoch_count;
  const int checkpoint_count =
      std::min(keep_count.value_or(epoch_count), epoch_count) + kAdditionalCheckpointCount;
  return checkpoint_count * (1 + optim::Optimizer::kStateVectorCount) *
         compute_parameter_bytes(options.model.graph);
}

}  // namespace denoise::training
