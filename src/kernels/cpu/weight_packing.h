#pragma once

// The layouts of convolution weights as GEMM operands. Strides, offsets and sizes are in floats.

#include "kernels/cpu/gemm.h"
#include "kernels/kernel.h"

namespace denoise::kernels::cpu {

/// A strided matrix view of an unpacked weight tensor [output, input, kernel_size, kernel_size].
struct WeightLayout {
  [[nodiscard]] int64_t get_offset(int64_t row, int64_t column) const {
    return row * row_stride + column * column_stride;
  }

  [[nodiscard]] WeightLayout transpose() const {
    return {column_count, row_count, column_stride, row_stride};
  }

  int64_t row_count = 0;
  int64_t column_count = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

/// Returns the view [input channel, output channel] of each filter's first tap.
WeightLayout get_forward_weight_layout(const KernelSpec& spec);

/// Returns the view [output channel, input channel] of each filter's first tap.
WeightLayout get_backward_weight_layout(const KernelSpec& spec);

/// Returns the view [input channel, tap] of the first output channel.
WeightLayout get_tap_weight_layout(const KernelSpec& spec);

/// The layout [panel, depth, panel_width] of a packed weight matrix.
struct PanelLayout {
  PanelLayout() = default;

  /// Splits `channel_count` columns into at least `min_panel_count` panels, or fewer if there are
  /// not enough columns.
  PanelLayout(int64_t row_count, int64_t channel_count, int min_panel_count = 1);

  [[nodiscard]] int64_t get_panel_count() const { return ceil_div(column_count, panel_width); }
  [[nodiscard]] int64_t size() const { return get_panel_count() * depth * panel_width; }
  [[nodiscard]] int64_t get_offset(int64_t row, int64_t column) const {
    return (column / panel_width * depth + row) * panel_width + column % panel_width;
  }
  [[nodiscard]] PanelMatrix get_matrix(float* data) const {
    return {data, panel_width, depth * panel_width};
  }

  int64_t depth = 0;
  int64_t column_count = 0;  // padded to a multiple of the lane count
  int64_t panel_width = 1;
};

/// Copies the filters of one panel row between an unpacked weight tensor and a dense matrix
/// [tap_count, panel_width].
struct FilterPacker {
  /// Columns beyond the weight tensor are zeroed.
  void pack_row(const float* weight, int64_t row, int64_t first_column, float* taps) const;
  void unpack_row(const float* taps, int64_t row, int64_t first_column, float* weight) const;

  [[nodiscard]] int64_t get_row_size() const { return tap_count * panel_width; }

  WeightLayout weight_layout;
  int64_t tap_count = 0;
  int64_t panel_width = 0;
  bool is_flipped = false;  // the taps are in reverse order, as the backward pass requires
};

FilterPacker get_forward_filter_packer(const KernelSpec& spec, const PanelLayout& layout);
FilterPacker get_backward_filter_packer(const KernelSpec& spec, const PanelLayout& layout);

}  // namespace denoise::kernels::cpu
