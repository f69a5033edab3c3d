#include "planner/training_plan.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "planner/tiling.h"

namespace denoise::planner {
namespace {

// Pixels per kernel call. On a CPU and in deterministic mode, the chunk size is the same in every
// budget that fits one chunk, so that the budget does not affect the rounding of sums. Otherwise, a
// GPU is fastest with large chunks and uses smaller ones to reduce the workspace.
constexpr int64_t kMinCpuChunkPixelCount = int64_t{1} << 15U;
constexpr int64_t kMaxCpuChunkPixelCount = int64_t{1} << 17U;
constexpr int64_t kMinGpuChunkPixelCount = int64_t{1} << 15U;
constexpr int64_t kMaxGpuChunkPixelCount = int64_t{1} << 20U;
constexpr int64_t kDeterministicGpuChunkPixelCount = int64_t{1} << 18U;
constexpr double kLaunchOverheadPixelCount = 30e3;  // the fixed cost of a call, in pixels

/// Returns the candidate chunk sizes in descending order.
std::vector<int> list_chunk_sizes(const Target& target, const Workload& workload) {
  const auto compute_chunk_size = [&](int64_t max_pixel_count) {
    const int64_t max_chunk_size =
        std::max<int64_t>(1, max_pixel_count / workload.training_extent.get_pixel_count());
    const int64_t chunk_count = ceil_div(workload.batch_size, max_chunk_size);
    return static_cast<int>(ceil_div(workload.batch_size, chunk_count));
  };
  if (!target.is_gpu) {
    return {compute_chunk_size(kMaxCpuChunkPixelCount), compute_chunk_size(kMinCpuChunkPixelCount)};
  }
  if (target.is_deterministic) return {compute_chunk_size(kDeterministicGpuChunkPixelCount)};
  std::vector<int> chunk_sizes;
  for (int64_t pixel_count = kMaxGpuChunkPixelCount; pixel_count >= kMinGpuChunkPixelCount;
       pixel_count /= 2) {
    const int chunk_size = compute_chunk_size(pixel_count);
    if (chunk_sizes.empty() || chunk_size < chunk_sizes.back()) chunk_sizes.push_back(chunk_size);
  }
  return chunk_sizes;
}

LoweredGraph lower_for_training(const graph::Graph& graph, const Target& target,
                                const Workload& workload) {
  return {graph, target, /*is_training=*/true, workload.get_fusion_options()};
}

/// The total size of a plan for a single chunk, without recomputation.
Bytes estimate_chunk_bytes(const LoweredGraph& lowered_graph,
                           const std::vector<graph::Placement>& placements,
                           const ScratchRequirements& scratch, int chunk_size) {
  return scratch.get_total_bytes() + PolicySearch(lowered_graph, placements)
                                         .get_full_retention()
                                         .estimate_arena_bytes(chunk_size, chunk_size);
}

/// On a CPU, small chunks keep the activations in the cache. Weights that exceed the cache are
/// loaded from memory in each call, which a large chunk amortizes.
std::vector<int> select_chunk_sizes(const LoweredGraph& lowered_graph,
                                    const std::vector<graph::Placement>& placements,
                                    const Workload& workload, Bytes available_bytes) {
  constexpr int64_t kMaxCachedParameterCount = int64_t{1} << 21U;
  std::vector<int> chunk_sizes = list_chunk_sizes(lowered_graph.target, workload);
  if (lowered_graph.target.is_gpu) return chunk_sizes;
  if (graph::count_parameters(lowered_graph.graph) > kMaxCachedParameterCount) {
    ScratchRequirements scratch;
    scratch.include_calls(lowered_graph, placements, chunk_sizes.front());
    if (estimate_chunk_bytes(lowered_graph, placements, scratch, chunk_sizes.front()) <=
        available_bytes) {
      return {chunk_sizes.front()};
    }
  }
  return {chunk_sizes.back()};
}

/// On a CPU, the Winograd-transformed weights are about 15 times as large as the parameters. If
/// they are large, they are recomputed in each call instead of stored. Returns the relative cost.
double share_large_state(ScratchRequirements& scratch, const LoweredGraph& lowered_graph,
                         int64_t call_pixel_count) {
  constexpr Bytes kMaxStoredStateBytes = 32 * kMiB;
  constexpr double kPackingPixelCount = 2000;  // the cost of packing the weights, in pixels
  if (lowered_graph.target.is_gpu || scratch.get_total_state_bytes() <= kMaxStoredStateBytes) {
    return 1;
  }
  scratch.share_state(lowered_graph.graph);
  return 1 + kPackingPixelCount / static_cast<double>(call_pixel_count);
}

TrainingPlan plan_full_slices(const LoweredGraph& lowered_graph, const Workload& workload,
                              Bytes available_bytes) {
  const auto placements = lowered_graph.compute_full_placements(workload.training_extent);
  RecomputePlanner planner(lowered_graph, placements);
  const auto estimate_relative_time = [&](const CostedSchedule& candidate) {
    const auto chunk_pixel_count = static_cast<double>(candidate.schedule.chunk_size *
                                                       workload.training_extent.get_pixel_count());
    return candidate.relative_cost * (1 + kLaunchOverheadPixelCount / chunk_pixel_count);
  };
  const std::vector<int> chunk_sizes =
      select_chunk_sizes(lowered_graph, placements, workload, available_bytes);
  std::optional<TrainingPlan> best_plan;
  ScratchRequirements scratch;
  double packing_cost = 1;
  for (const int chunk_size : chunk_sizes) {
    scratch = {};
    scratch.include_calls(lowered_graph, placements, chunk_size);
    if (estimate_chunk_bytes(lowered_graph, placements, scratch, chunk_size) > available_bytes) {
      packing_cost = share_large_state(scratch, lowered_graph,
                                       chunk_size * workload.training_extent.get_pixel_count());
    }
    std::optional<CostedSchedule> candidate = planner.find_schedule(
        workload.batch_size, chunk_size, available_bytes - scratch.get_total_bytes());
    if (candidate &&
        (!best_plan || estimate_relative_time(*candidate) < estimate_relative_time(*best_plan))) {
      best_plan = TrainingPlan{std::move(*candidate), scratch, lowered_graph.target, {}};
    }
    if (best_plan && !best_plan->has_recomputation()) break;
  }
  if (!best_plan) {
    best_plan = {planner.build_min_memory_schedule(workload.batch_size, chunk_sizes.back()),
                 scratch,
                 lowered_graph.target,
                 {}};
  }
  best_plan->relative_cost *= packing_cost;
  return std::move(*best_plan);
}

/// One grid of tiles, before a schedule is searched.
class TiledLayout {
 public:
  TiledLayout(const LoweredGraph& lowered_graph, const Workload& workload, int max_tile_side,
              Bytes available_bytes)
      : lowered_graph_(lowered_graph),
        tiles_(split_into_tiles(workload.training_extent, max_tile_side)),
        available_bytes_(available_bytes),
        batch_tile_count_(workload.batch_size * static_cast<int>(tiles_.size())),
        bounds_(compute_tile_bounds(lowered_graph,
                                    lowered_graph.compute_full_placements(workload.training_extent),
                                    tiles_, workload.output_halo)) {
    scratch_.include_calls(lowered_graph, bounds_.placements, 1);
    // Four fp64 temporaries of a strip, and a contiguous copy of a tile's targets.
    scratch_.libtorch_bytes += 4 * kTileStripElementCount * Bytes{sizeof(double)} +
                               lowered_graph.compute_slice_bytes(bounds_.placements).back();
    if (lowered_graph.target.is_gpu) scratch_.libtorch_bytes += kCublasBytes;
    overhead_cost_ =
        bounds_.relative_cost *
        share_large_state(scratch_, lowered_graph, tiles_.front().extent.get_pixel_count());
  }

  /// The relative cost without recomputation.
  [[nodiscard]] double get_overhead_cost() const { return overhead_cost_; }

  /// The total size of a plan that stores all activations of one tile.
  [[nodiscard]] Bytes estimate_tile_bytes() const {
    return estimate_chunk_bytes(lowered_graph_, bounds_.placements, scratch_, 1);
  }

  [[nodiscard]] TrainingPlan create_plan() const {
    RecomputePlanner planner(lowered_graph_, bounds_.placements);
    std::optional<CostedSchedule> schedule =
        planner.find_schedule(batch_tile_count_, 1, available_bytes_ - scratch_.get_total_bytes());
    if (!schedule) schedule = planner.build_min_memory_schedule(batch_tile_count_, 1);
    schedule->relative_cost *= overhead_cost_;
    return {std::move(*schedule), scratch_, lowered_graph_.target, tiles_};
  }

 private:
  const LoweredGraph& lowered_graph_;
  std::vector<Rect> tiles_;
  Bytes available_bytes_;
  int batch_tile_count_;
  TileBounds bounds_;
  ScratchRequirements scratch_;
  double overhead_cost_ = 1;
};

/// The backward passes of the CUDA kernels support only full tensors.
LoweredGraph lower_for_tiles(const graph::Graph& graph, Target target, const Workload& workload) {
  target.use_libtorch |= target.is_gpu;
  return lower_for_training(graph, target, workload);
}

}  // namespace

int get_max_chunk_size(const Target& target, const Workload& workload) {
  return list_chunk_sizes(target, workload).front();
}

TrainingPlan plan_training(const graph::Graph& graph, const Target& target,
                           const Workload& workload, Bytes available_bytes) {
  const LoweredGraph lowered_graph = lower_for_training(graph, target, workload);
  const Extent extent = workload.training_extent;
  TrainingPlan best_plan = plan_full_slices(lowered_graph, workload, available_bytes);
  const auto is_feasible = [&](const TrainingPlan& plan) {
    return plan.get_total_bytes() <= available_bytes;
  };
  const Bytes chunk_bytes =
      estimate_chunk_bytes(lowered_graph, lowered_graph.compute_full_placements(extent),
                           best_plan.scratch, best_plan.schedule.chunk_size);
  // On a GPU, the native kernels with checkpoints are faster than LibTorch with tiles.
  if (is_feasible(best_plan) && (target.is_gpu || chunk_bytes <= available_bytes)) return best_plan;

  // Feasible plans by cost, followed by infeasible plans by size.
  const auto compute_sort_key = [&](const TrainingPlan& plan) {
    return std::pair(std::max(plan.get_total_bytes(), available_bytes), plan.relative_cost);
  };
  const LoweredGraph tiled_graph = lower_for_tiles(graph, target, workload);
  constexpr double kMaxBatchTileCount = 1 << 28;  // so that a chunk index fits in an int
  const int min_side =
      std::max(get_min_tile_side(lowered_graph, extent),
               static_cast<int>(
                   std::sqrt(static_cast<double>(workload.batch_size * extent.get_pixel_count()) /
                             kMaxBatchTileCount)));
  Bytes previous_tile_bytes = std::numeric_limits<Bytes>::max();
  for (int side = std::max({extent.height, extent.width, min_side});;
       side = std::max(min_side, side * 7 / 8)) {
    const TiledLayout layout(tiled_graph, workload, side, available_bytes);
    if (is_feasible(best_plan) && layout.get_overhead_cost() >= best_plan.relative_cost) break;
    const Bytes tile_bytes = layout.estimate_tile_bytes();
    // A search is slow, so it runs only for the last layout and for substantially smaller ones.
    const bool is_last_layout = side == min_side || tile_bytes <= available_bytes / 10 * 9;
    if (is_last_layout || (tile_bytes <= available_bytes && tile_bytes < previous_tile_bytes) ||
        (available_bytes > 0 && tile_bytes < previous_tile_bytes / 2)) {
      previous_tile_bytes = tile_bytes;
      TrainingPlan candidate = layout.create_plan();
      if (compute_sort_key(candidate) < compute_sort_key(best_plan)) {
        best_plan = std::move(candidate);
      }
    }
    if (side == min_side || (is_last_layout && is_feasible(best_plan))) break;
  }
  return best_plan;
}

TrainingPlan plan_tiled_training(const graph::Graph& graph, const Target& target,
                                 const Workload& workload, int max_tile_side,
                                 Bytes available_bytes) {
  const LoweredGraph lowered_graph = lower_for_tiles(graph, target, workload);
  return TiledLayout(lowered_graph, workload, max_tile_side, available_bytes).create_plan();
}

}  // namespace denoise::planner
