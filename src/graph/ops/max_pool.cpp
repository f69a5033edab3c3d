#include "graph/ops/max_pool.h"

#include <algorithm>

#include "core/error.h"

namespace denoise::graph::ops {

Extent MaxPool::infer_extent(std::span<const Extent> input_extents) const {
  const auto [height, width] = input_extents.front();
  if (padding > 0 && std::min(height, width) < dilation) {
    throw InputError("input has {} x {} pixels, expected at least `dilation`, {}, per side", height,
                     width, dilation);
  }
  return Pooling::infer_extent(input_extents);
}

}  // namespace denoise::graph::ops
