#pragma once

#include "graph/op_base.h"

namespace denoise::graph {

/// The geometry of max and average pooling, with a square window.
struct Pooling : OpBase {
  int kernel_size = 2;
  int stride = 2;
  int padding = 0;
  int dilation = 1;
  bool ceil_mode = false;

  static void visit_window_attributes(auto& op, auto&& visit) {
    visit(Attribute{.name = "kernel", .min = 1, .max = kMaxStride, .is_required = true},
          op.kernel_size);
    visit(Attribute{.name = "stride", .min = 1, .max = kMaxStride, .default_value = op.kernel_size},
          op.stride);
    visit(Attribute{"padding", 0, kMaxStride}, op.padding);
    visit(Attribute{"ceil_mode"}, op.ceil_mode);
  }

  void validate(int input_channel_count) const;

  /// The side of the dilated window, in input pixels.
  [[nodiscard]] int get_span() const { return dilation * (kernel_size - 1) + 1; }

  /// A side is zero if the padded input is smaller than the window.
  [[nodiscard]] Extent infer_extent(std::span<const Extent> input_extents) const {
    const auto infer_length = [this](int input_length) {
      const int last_position =
          input_length + 2 * padding - get_span() + (ceil_mode ? stride - 1 : 0);
      if (last_position < 0) return 0;
      // As in PyTorch, no window starts after the input.
      const int last_index = last_position / stride;
      return last_index * stride < input_length + padding ? last_index + 1 : last_index;
    };
    return {infer_length(input_extents.front().height), infer_length(input_extents.front().width)};
  }

  [[nodiscard]] PixelRange compute_input_range(PixelRange output, Axis /*axis*/) const {
    return {output.first * stride - padding, output.last * stride - padding + get_span() - 1};
  }

  [[nodiscard]] Equivariance get_equivariance() const { return {stride, 1, get_span()}; }

  bool operator==(const Pooling&) const = default;
};

}  // namespace denoise::graph
