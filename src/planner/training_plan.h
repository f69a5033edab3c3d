#pragma once

#include <vector>

#include "planner/recompute_planner.h"
#include "planner/scratch_requirements.h"
#include "planner/workload.h"

namespace denoise::planner {

/// The schedule and the memory requirements of a training step. If the plan is tiled, the schedule
/// treats each tile as a slice, in slice-major order, and `relative_cost` includes the halos.
struct TrainingPlan : CostedSchedule {
  ScratchRequirements scratch;
  Target target;            // to lower the graph for
  std::vector<Rect> tiles;  // a partition of a slice; empty for full slices

  [[nodiscard]] bool is_tiled() const { return !tiles.empty(); }

  [[nodiscard]] int get_batch_size() const {
    return schedule.slice_count / (is_tiled() ? static_cast<int>(tiles.size()) : 1);
  }

  [[nodiscard]] Bytes get_total_bytes() const { return scratch.get_total_bytes() + arena_bytes; }

  /// The buffer that the engine allocates. LibTorch allocates its temporaries separately.
  [[nodiscard]] Bytes get_buffer_bytes() const {
    return get_total_bytes() - scratch.libtorch_bytes;
  }
};

/// The maximum number of elements that the engine processes at a time at the boundary of a tile.
inline constexpr int64_t kTileStripElementCount = int64_t{1} << 17U;

/// The device memory that cuBLAS allocates when it is loaded, measured on an H100.
inline constexpr Bytes kCublasBytes = 112 * kMiB;

/// The maximum number of slices in a chunk of any plan.
int get_max_chunk_size(const Target& target, const Workload& workload);

/// Returns the fastest plan found whose total size is at most `available_bytes`, or else the
/// smallest plan. Tiles are used only if the activations of one chunk exceed that size.
TrainingPlan plan_training(const graph::Graph& graph, const Target& target,
                           const Workload& workload, Bytes available_bytes);

/// Like plan_training, but with tiles of at most `max_tile_side`.
TrainingPlan plan_tiled_training(const graph::Graph& graph, const Target& target,
                                 const Workload& workload, int max_tile_side,
                                 Bytes available_bytes);

}  // namespace denoise::planner
