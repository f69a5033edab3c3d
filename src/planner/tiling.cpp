#include "planner/tiling.h"

#include <algorithm>
#include <numeric>

namespace denoise::planner {
namespace {

void extend_to_cover(Extent& bound, Extent extent) {
  bound = {std::max(bound.height, extent.height), std::max(bound.width, extent.width)};
}

}  // namespace

std::vector<Rect> split_into_tiles(Extent image_extent, int max_tile_side) {
  const int64_t row_count = ceil_div(image_extent.height, max_tile_side);
  const int64_t column_count = ceil_div(image_extent.width, max_tile_side);
  const auto compute_origin = [&](int64_t row_index, int64_t column_index) {
    return Offset{static_cast<int>(row_index * image_extent.height / row_count),
                  static_cast<int>(column_index * image_extent.width / column_count)};
  };
  std::vector<Rect> tiles;
  for (int row_index = 0; row_index < row_count; ++row_index) {
    for (int column_index = 0; column_index < column_count; ++column_index) {
      const Offset origin = compute_origin(row_index, column_index);
      const Offset end = compute_origin(row_index + 1, column_index + 1);
      tiles.push_back({origin, {end.y - origin.y, end.x - origin.x}});
    }
  }
  return tiles;
}

int get_min_tile_side(const LoweredGraph& lowered_graph, Extent image_extent) {
  constexpr int kMinTileSide = 32;
  constexpr int kMaxTilesPerAxis = 64;
  const int longer_side = std::max(image_extent.height, image_extent.width);
  if (graph::find_untileable_node(lowered_graph.fused_ops)) return longer_side;
  return std::max(kMinTileSide, longer_side / kMaxTilesPerAxis);
}

TileBounds compute_tile_bounds(const LoweredGraph& lowered_graph,
                               const std::vector<graph::Placement>& full_placements,
                               const std::vector<Rect>& tiles, int output_halo) {
  TileBounds bounds{full_placements};
  for (graph::Placement& placement : bounds.placements) placement.input = placement.output = {};
  std::vector<double> total_heights(full_placements.size());
  std::vector<double> total_widths(full_placements.size());
  // The two axes are independent, so the first row and column of the grid determine all extents.
  for (const Rect& tile : tiles) {
    if (tile.origin.y != 0 && tile.origin.x != 0) continue;
    const auto placements = graph::compute_tile_placements(lowered_graph.fused_ops, full_placements,
                                                           tile, /*is_training=*/true, output_halo);
    for (int op_index = 0; op_index < lowered_graph.size(); ++op_index) {
      const Extent output = placements[op_index].output.extent;
      extend_to_cover(bounds.placements[op_index].input.extent, placements[op_index].input.extent);
      extend_to_cover(bounds.placements[op_index].output.extent, output);
      if (tile.origin.x == 0) total_heights[op_index] += output.height;
      if (tile.origin.y == 0) total_widths[op_index] += output.width;
    }
  }
  const std::vector<double> full_costs = lowered_graph.estimate_op_costs(full_placements);
  double tiled_cost = 0;
  for (int op_index = 1; op_index < lowered_graph.size(); ++op_index) {
    tiled_cost += full_costs[op_index] * total_heights[op_index] * total_widths[op_index] /
                  static_cast<double>(full_placements[op_index].full_output.get_pixel_count());
  }
  bounds.relative_cost = tiled_cost / std::reduce(full_costs.begin() + 1, full_costs.end());
  return bounds;
}

}  // namespace denoise::planner
