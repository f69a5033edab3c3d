#include "graph/ops/pixel_unshuffle.h"

#include "core/error.h"

namespace denoise::graph::ops {

Extent PixelUnshuffle::infer_extent(std::span<const Extent> input_extents) const {
  const auto [height, width] = input_extents.front();
  if (height % factor != 0 || width % factor != 0) {
    throw InputError("input has {} x {} pixels, expected multiples of `factor`, {}", height, width,
                     factor);
  }
  return {height / factor, width / factor};
}

}  // namespace denoise::graph::ops
