#pragma once

// The vertical and horizontal passes of the two-dimensional Winograd transforms. B^T, V and V^T are
// defined in winograd_transforms-inl.h. A window is a tile and its halo of kernel_size - 1 pixels.

#include "kernels/cpu/row_io.h"

namespace denoise::kernels::cpu {

/// A non-owning array [point, row, channel] in the Winograd domain. A row is an image column after
/// the vertical pass, and a tile after the horizontal pass. Rows are accessed in full vectors, so
/// they must be padded. Strides are in floats.
struct TileBuffer {
  float* data = nullptr;
  int64_t row_stride = 0;
  int64_t point_stride = 0;

  [[nodiscard]] TileBuffer get_subbuffer(int64_t first_row, int64_t first_channel = 0) const {
    return {data + first_row * row_stride + first_channel, row_stride, point_stride};
  }

  [[nodiscard]] TileBuffer skip_points(int64_t point_count) const {
    return {get_matrix(point_count), row_stride, point_stride};
  }

  /// Returns the matrix [row, channel] of one point.
  [[nodiscard]] float* get_matrix(int64_t point_index) const {
    return data + point_index * point_stride;
  }
  [[nodiscard]] RowMatrix get_row_matrix(int64_t point_index) const {
    return {get_matrix(point_index), row_stride};
  }
};

/// The transforms for one kernel size and tile size.
struct TileTransforms {
  [[nodiscard]] int get_point_count() const { return window_extent.height * window_extent.width; }

  Extent tile_extent;
  Extent window_extent;

  /// Vertical passes over the columns whose top pixels are `run`. Windows are read with B^T, tiles
  /// are read with V, and tiles are written with V^T.
  void (*read_input_windows)(const InputTensors& source, Run run, TileBuffer destination);
  void (*read_grad_output_windows)(const GradOutputTensor& source, Run run, TileBuffer destination);
  void (*read_input_tiles)(const InputTensors& source, Run run, TileBuffer destination);
  void (*write_output_tiles)(TileBuffer source, Run run, const OutputTensor& destination,
                             PartialSums sums);
  void (*write_grad_input_tiles)(TileBuffer source, Run run, const GradInputTensors& destination,
                                 PartialSums sums);

  /// Horizontal passes between one vertical point [column, channel] of `tile_count` adjacent tiles
  /// and its horizontal points. They apply B^T, V and V^T.
  void (*transform_windows)(RowMatrix source, int64_t tile_count, int64_t channel_count,
                            TileBuffer destination);
  void (*transform_tiles)(RowMatrix source, int64_t tile_count, int64_t channel_count,
                          TileBuffer destination);
  void (*inverse_transform_tiles)(TileBuffer source, int64_t tile_count, int64_t channel_count,
                                  RowMatrix destination);

  /// Applies V and the Lagrange scales to `filters` [tap, filter_count].
  void (*transform_filters)(const float* filters, int64_t filter_count, TileBuffer destination);

  /// Applies the transpose of transform_filters, and adds the result to `filter_gradients`.
  void (*accumulate_filter_gradients)(TileBuffer source, int64_t filter_count,
                                      float* filter_gradients);
};

/// `kernel_size` is 3 or 5. Tiles are 4 x 4 or, with `use_large_tiles`, 6 x 6 for a 3 x 3 kernel
/// and 6 x 4 for a 5 x 5 kernel. Large tiles need fewer multiplications, but have more rounding
/// error.
TileTransforms get_tile_transforms(int kernel_size, bool use_large_tiles);

}  // namespace denoise::kernels::cpu
