#pragma once

// Linear interpolation between the rows of scratch matrices that have one row per pixel.

#include <span>

#include "kernels/cpu/row_io.h"

namespace denoise::kernels::cpu {

/// The input coordinate `first_index` + `fraction` of an output pixel, with 0 <= `fraction` < 1.
struct SamplePosition {
  int first_index;
  float fraction;

  /// Returns the last input index that has a nonzero weight.
  [[nodiscard]] int get_last_index() const { return fraction > 0 ? first_index + 1 : first_index; }

  [[nodiscard]] float get_weight(int input_index) const {
    return input_index == first_index ? 1 - fraction : fraction;
  }
};

/// Sets row i of `destination` to the interpolation of `source` at `positions[i]`.
void interpolate_pixels(RowMatrix source, std::span<const SamplePosition> positions,
                        int64_t channel_count, RowMatrix destination);

/// The transpose of interpolate_pixels(): adds row i of `source` to `destination` at
/// `positions[i]`.
void scatter_pixels(RowMatrix source, std::span<const SamplePosition> positions,
                    int64_t channel_count, RowMatrix destination);

}  // namespace denoise::kernels::cpu
