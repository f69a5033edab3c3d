#pragma once

#include "kernels/cpu/tile_grid.h"

namespace denoise::kernels::cpu {

/// Destination pixels that the same taps connect to a source tensor. A strided convolution relates
/// pixel i of its coarse tensor to the pixels i * stride - padding + tap offset of its fine tensor.
///
/// If the destination is the fine tensor, a phase is one component of its polyphase decomposition:
/// every `stride`th pixel from `origin`. Otherwise, there is one phase with all pixels and taps.
struct Phase {
  int stride = 1;
  Offset origin;
  Offset padding;
  Range taps;  // in the order of the packed weights
  TileGrid grid;
  bool is_source_strided = false;  // the destination is the coarse tensor

  [[nodiscard]] Run to_destination_run(Run run) const {
    return is_source_strided ? run : run.scale(stride).translate(origin.y, origin.x);
  }

  [[nodiscard]] Run to_source_run(Run run, Offset tap_offset) const {
    const Offset shift{origin.y + padding.y - tap_offset.y, origin.x + padding.x - tap_offset.x};
    return is_source_strided ? run.scale(stride).translate(-shift.y, -shift.x)
                             : run.translate(shift.y / stride, shift.x / stride);
  }
};

}  // namespace denoise::kernels::cpu
