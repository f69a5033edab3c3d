#pragma once

// The scratch matrix of a direct convolution, which has the `depth` values of each pixel's taps.

#include <algorithm>

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/row_io.h"

namespace denoise::kernels::cpu {

/// Returns the pixels per block.
constexpr int64_t get_im2col_block_size(int64_t depth) {
  constexpr int64_t kTargetFloatCount = 32768;
  // A block of fewer pixels does not amortize loading the weights and updating their gradient, so
  // its matrix may grow to kMaxFloatCount.
  constexpr int64_t kEfficientPixelCount = 48;
  constexpr int64_t kMaxFloatCount = 262144;
  const int64_t pixel_count =
      std::max(kTargetFloatCount / depth, std::min(kEfficientPixelCount, kMaxFloatCount / depth));
  return std::clamp<int64_t>(pixel_count / kMicroKernelRowCount, 2, 16) * kMicroKernelRowCount;
}

/// Returns an odd number of cache lines, in floats, so that the rows map to distinct cache sets.
constexpr int64_t get_im2col_row_stride(int64_t depth) {
  return (ceil_div(depth, kFloatsPerCacheLine) | 1) * kFloatsPerCacheLine;
}

/// A matrix [block_size, tap_count * channel_count]. With one channel it is stored transposed, so
/// that the copy is vectorized over pixels.
struct Im2colBuffer {
  [[nodiscard]] RowMatrix get_submatrix(int64_t pixel_index, int64_t tap_index) const {
    if (channel_count == 1) return {data + tap_index * block_size + pixel_index, 1};
    return RowMatrix{data, get_matrix().row_stride}.get_submatrix(pixel_index,
                                                                  tap_index * channel_count);
  }

  [[nodiscard]] StridedMatrix get_matrix() const {
    if (channel_count == 1) return {data, 1, block_size};
    return {data, get_im2col_row_stride(tap_count * channel_count), 1};
  }

  float* data;
  int64_t tap_count;
  int64_t channel_count;
  int64_t block_size;
};

}  // namespace denoise::kernels::cpu
