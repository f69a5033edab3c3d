#include "graph/ops/instance_norm.h"

#include "core/error.h"

namespace denoise::graph::ops {

Extent InstanceNorm::infer_extent(std::span<const Extent> input_extents) {
  if (input_extents.front().get_pixel_count() > 1) return input_extents.front();
  throw InputError("input has 1 x 1 pixels, expected at least 2 pixels; use larger images");
}

}  // namespace denoise::graph::ops
