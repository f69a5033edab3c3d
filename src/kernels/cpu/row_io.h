#pragma once

// Copies runs of pixels between tensors and scratch matrices that have one row per pixel. Each call
// also prefetches the pixels that follow in memory.

#include "kernels/cpu/tensor_views.h"
#include "kernels/cpu/tile_grid.h"

namespace denoise::kernels::cpu {

/// Returns the number of floats in a vector of the active instruction set.
int get_lane_count();

/// A non-owning row-major matrix. Column 0 corresponds to the first channel of a ConcatView.
struct RowMatrix {
  float* data = nullptr;
  int64_t row_stride = 0;  // floats

  [[nodiscard]] RowMatrix get_submatrix(int64_t first_row, int64_t first_column = 0) const {
    return {data + first_row * row_stride + first_column, row_stride};
  }
};

/// Copies the pixels of `run` from `source` to `destination`. Out-of-bounds pixels are read as 0.
void read_rows(const InputTensors& source, Run run, RowMatrix destination);
void read_rows(const GradOutputTensor& source, Run run, RowMatrix destination);

/// Adds `scale` times the pixels of `run` in `source` to `destination`.
void add_scaled_rows(const InputTensors& source, Run run, float scale, RowMatrix destination);
void add_scaled_rows(const GradOutputTensor& source, Run run, float scale, RowMatrix destination);

/// Copies `source` to the pixels of `run` in `destination`, and accumulates the stored values in
/// `sums`. `run` must be in bounds.
void write_rows(RowMatrix source, Run run, const OutputTensor& destination, PartialSums sums);
void write_rows(RowMatrix source, Run run, const GradInputTensors& destination, PartialSums sums);

/// Computes destination[i] += `scale` * source[i] for i in [0, `float_count`).
void add_scaled_array(const float* source, float scale, int64_t float_count, float* destination);

/// Adds each row of the dense `matrix` [row_count, column_count] to `sums` [column_count].
void accumulate_rows(const float* matrix, int64_t row_count, int64_t column_count, float* sums);

}  // namespace denoise::kernels::cpu
