#pragma once

#include <vector>

#include "core/bytes.h"
#include "core/extent.h"
#include "data/loader/data_loader.h"
#include "engine/device_memory.h"
#include "planner/workload.h"
#include "training/options.h"

// The memory and disk requirements of a training run.
namespace denoise::training {

/// A run's report shows this many validation slices, each center-cropped to at most kPreviewSize
/// pixels per side.
inline constexpr int kPreviewSliceCount = 3;
inline constexpr int kPreviewSize = 512;

/// A preview shows 3 channels as RGB, and only the first of any other number.
constexpr int count_preview_channels(int channel_count) { return channel_count == 3 ? 3 : 1; }

/// The sizes of one rank's training data.
struct WorkloadShape {
  int batch_size = 0;
  Extent training_extent;
  Extent validation_extent;
  int64_t validation_slice_count = kPreviewSliceCount;
};

/// The workload of one rank, with the memory of the loader and of all other parts of training.
planner::Workload create_workload(const TrainerOptions& options, const WorkloadShape& shape,
                                  const data::LoaderFootprint& loader_footprint, bool is_gpu,
                                  int rank_count = 1);

/// The workload for the data of `loader`. Throws InputError if the network rejects its channel
/// counts or a validation slice's extent.
planner::Workload create_workload(const TrainerOptions& options, const data::DataLoader& loader,
                                  bool is_gpu, int rank_count = 1);

/// An upper bound on the disk usage of a run's checkpoints. An empty `keep_count` retains all.
Bytes estimate_checkpoint_bytes(const TrainerOptions& options, std::optional<int> keep_count);

/// Returns data::LoaderOptions::max_queue_bytes: a quarter of the budget beyond an estimate for the
/// program and the model. `device` is empty for a GPU that this host does not have.
Bytes compute_max_queue_bytes(const TrainerOptions& options, std::optional<at::Device> device,
                              engine::LocalRankCounts local_ranks = {});

}  // namespace denoise::training
