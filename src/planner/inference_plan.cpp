#include "planner/inference_plan.h"

#include <algorithm>

#include "planner/tiling.h"

namespace denoise::planner {
namespace {

constexpr int kMaxTileSide = 1024;  // at this size, halo pixels add less than 10% to the cost
constexpr int64_t kMaxInferenceChunkPixelCount = int64_t{1} << 20U;
constexpr int64_t kMaxInferenceChunkSize = 8;

InferencePlan build_inference_plan(const LoweredGraph& lowered_graph, Extent image_extent,
                                   int max_tile_side, int chunk_size) {
  InferencePlan plan{image_extent, chunk_size, split_into_tiles(image_extent, max_tile_side), {}};
  const auto full_placements = lowered_graph.compute_full_placements(image_extent);
  for (const Rect& tile : plan.tiles) {
    const auto placements =
        graph::compute_tile_placements(lowered_graph.fused_ops, full_placements, tile);
    plan.scratch.include_calls(lowered_graph, placements, chunk_size);
    const ExecutionSchedule schedule = build_tile_schedule(lowered_graph, placements, chunk_size);
    plan.arena_bytes = std::max(plan.arena_bytes, compute_arena_bytes(schedule));
  }
  return plan;
}

}  // namespace

int get_max_inference_chunk_size(const Target& target, Extent image_extent) {
  const int64_t pixel_count = image_extent.get_pixel_count();
  if (!target.is_gpu || target.is_deterministic || pixel_count == 0) return 1;
  return static_cast<int>(
      std::clamp<int64_t>(kMaxInferenceChunkPixelCount / pixel_count, 1, kMaxInferenceChunkSize));
}

InferencePlan plan_inference(const LoweredGraph& lowered_graph, Extent image_extent,
                             Bytes available_bytes) {
  const int longer_side = std::max(image_extent.height, image_extent.width);
  const int min_tile_side = get_min_tile_side(lowered_graph, image_extent);
  int tile_side = std::min(longer_side, std::max(min_tile_side, kMaxTileSide));
  int chunk_size = get_max_inference_chunk_size(lowered_graph.target, image_extent);
  while (true) {
    InferencePlan plan = build_inference_plan(lowered_graph, image_extent, tile_side, chunk_size);
    const bool is_smallest_plan = chunk_size == 1 && tile_side <= min_tile_side;
    if (plan.get_total_bytes() <= available_bytes || is_smallest_plan) return plan;
    if (chunk_size > 1) {
      chunk_size /= 2;
    } else {
      tile_side = std::max(min_tile_side, tile_side * 3 / 4);
    }
  }
}

ExecutionSchedule build_tile_schedule(const LoweredGraph& lowered_graph,
                                      const std::vector<graph::Placement>& tile_placements,
                                      int slice_count) {
  return {.slice_count = slice_count,
          .chunk_size = slice_count,
          .high_memory_chunk_count = 1,
          .high_memory = build_inference_schedule(lowered_graph.fused_ops),
          .low_memory = {},
          .slice_bytes = lowered_graph.compute_slice_bytes(tile_placements)};
}

}  // namespace denoise::planner
