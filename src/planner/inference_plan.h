#pragma once

#include <vector>

#include "core/bytes.h"
#include "core/extent.h"
#include "planner/execution_schedule.h"
#include "planner/lowered_graph.h"
#include "planner/scratch_requirements.h"

namespace denoise::planner {

/// The tiling and the memory requirements of inference on images of one size.
struct InferencePlan {
  Extent image_extent;
  int chunk_size = 1;       // images per kernel call
  std::vector<Rect> tiles;  // a partition of the output, in row-major order
  ScratchRequirements scratch;
  Bytes arena_bytes = 0;

  [[nodiscard]] Bytes get_total_bytes() const { return scratch.get_total_bytes() + arena_bytes; }

  /// The buffer that the engine allocates. LibTorch allocates its temporaries separately.
  [[nodiscard]] Bytes get_buffer_bytes() const {
    return get_total_bytes() - scratch.libtorch_bytes;
  }
};

/// Returns the maximum number of images per kernel call in inference.
int get_max_inference_chunk_size(const Target& target, Extent image_extent);

/// Returns the plan with the largest tiles whose total size is at most `available_bytes`. If there
/// is none, returns the plan with the smallest tiles.
InferencePlan plan_inference(const LoweredGraph& lowered_graph, Extent image_extent,
                             Bytes available_bytes);

/// Returns the forward pass over one tile of `slice_count` images.
ExecutionSchedule build_tile_schedule(const LoweredGraph& lowered_graph,
                                      const std::vector<graph::Placement>& tile_placements,
                                      int slice_count);

}  // namespace denoise::planner
