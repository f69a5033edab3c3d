#pragma once

// The matrix multiplication (GEMM) of all convolution kernels, for cache-resident operands. Strides
// are in floats, and the matrix types do not own their data.

#include <cstdint>

#include "kernels/cpu/prefetcher.h"

namespace denoise::kernels::cpu {

/// The left operand. Its elements are loaded as scalars, so the strides are arbitrary.
struct StridedMatrix {
  const float* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  [[nodiscard]] StridedMatrix transpose() const { return {data, column_stride, row_stride}; }
};

/// A matrix that is split into panels of w = GemmArgs::panel_width columns. Element (r, c) is at
/// c / w * panel_stride + r * row_stride + c % w, so a row-major matrix has `panel_stride` = w.
struct PanelMatrix {
  float* data = nullptr;
  int64_t row_stride = 0;
  int64_t panel_stride = 0;
};

/// An operand of the next GEMM, which the current one prefetches.
struct PrefetchHint {
  const float* data = nullptr;
  int64_t float_count = 0;
};

/// Describes c = a * b, or c += a * b if `accumulate` is set, with `a` [row_count, depth] and `b`
/// [depth, column_count].
struct GemmArgs {
  int64_t row_count = 0;
  int64_t depth = 0;
  int64_t column_count = 0;  // a multiple of the lane count
  int64_t panel_width = 0;   // a multiple of the lane count, at most get_max_panel_width()
  StridedMatrix a;
  PanelMatrix b;
  PanelMatrix c;
  bool accumulate = false;
  PrefetchHint next_operand{};
};

/// The row count of the micro-kernel. A GEMM is fastest if `row_count` is a multiple of it.
inline constexpr int kMicroKernelRowCount = 6;

/// Returns the maximum number of columns whose accumulators fit in registers.
int get_max_panel_width();

/// Computes the GEMM `args` on the calling thread, interleaved with the prefetches of `prefetcher`.
void run_gemm(const GemmArgs& args, Prefetcher& prefetcher);

}  // namespace denoise::kernels::cpu
