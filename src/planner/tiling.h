#pragma once

// The division of an image into tiles, for training and inference. The functions are pure.

#include <vector>

#include "graph/placement.h"
#include "planner/lowered_graph.h"

namespace denoise::planner {

/// Partitions an image into a row-major grid of nearly equal tiles of at most `max_tile_side`.
std::vector<Rect> split_into_tiles(Extent image_extent, int max_tile_side);

/// The tile side below which the halo or the image itself dominates the memory usage. It covers
/// the image if a layer must process full slices.
int get_min_tile_side(const LoweredGraph& lowered_graph, Extent image_extent);

/// Upper bounds on the regions that training on a grid of tiles computes.
struct TileBounds {
  std::vector<graph::Placement> placements;  // per fused op: the maximum extents, without offsets
  double relative_cost = 1;                  // of all tiles with their halos; 1 for the full image
};

/// `tiles` is a result of split_into_tiles.
TileBounds compute_tile_bounds(const LoweredGraph& lowered_graph,
                               const std::vector<graph::Placement>& full_placements,
                               const std::vector<Rect>& tiles, int output_halo = 0);

}  // namespace denoise::planner
