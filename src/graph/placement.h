#pragma once

// The regions that each fused op reads and writes, for a full image or for one tile of the output.
// All coordinates are in pixels. The functions are pure.

#include <vector>

#include "core/extent.h"
#include "graph/fusion.h"

namespace denoise::graph {

struct Placement {
  Rect input;   // within the cropped inputs
  Rect output;  // the stored region of y
  Extent full_input;
  Extent full_output;
  std::vector<Offset> input_offsets;  // per input: the origin of `input` in the producer's buffer
  /// In tiled training, for an op with BatchNorm: the part of `output` that this tile contributes
  /// to the statistics. The interiors of a grid of tiles partition the full output; some may be
  /// empty. For the last op, the tile without its halo.
  Rect interior{};
};

/// One placement per fused op. Throws InputError if the graph does not accept `image`.
std::vector<Placement> compute_full_placements(const Graph& graph,
                                               const std::vector<FusedOp>& fused_ops, Extent image);

/// Returns `region` grown by `halo` pixels on each side, and clamped to `bounds`.
Rect expand_region(Rect region, int halo, Extent bounds);

/// The minimal regions that produce `tile` of the graph's output, and `output_halo` pixels around
/// it. The graph's input remains a full image. Throws Error if a layer must process full slices and
/// `tile` is smaller.
std::vector<Placement> compute_tile_placements(const std::vector<FusedOp>& fused_ops,
                                               const std::vector<Placement>& full_placements,
                                               Rect tile, bool is_training = false,
                                               int output_halo = 0);

}  // namespace denoise::graph
