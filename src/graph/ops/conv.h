#pragma once

#include <cmath>

#include "graph/op_base.h"
#include "graph/ops/pad.h"

namespace denoise::graph::ops {

/// torch.nn.Conv2d with a square kernel. Fusion separates padding other than zeros into an
/// ops::Pad, so kernels do not read `padding_mode`.
struct Conv : OpBase {
  static constexpr std::string_view kTypeName = "conv";
  static constexpr int kMaxKernelSize = 31;
  static constexpr std::array<std::string_view, 4> kPaddingModeNames{"zeros", "reflect",
                                                                     "replicate", "circular"};

  int channel_count = 1;  // of the output
  int kernel_size = 1;
  int stride = 1;
  int dilation = 1;
  int padding = 0;
  bool has_bias = true;
  int group_count = 1;
  PaddingMode padding_mode = PaddingMode::kConstant;

  constexpr Conv() = default;
  constexpr Conv(int output_channel_count, int kernel_length, int stride_length = 1,
                 int dilation_rate = 1, int padding_length = 0, bool uses_bias = true)
      : channel_count(output_channel_count),
        kernel_size(kernel_length),
        stride(stride_length),
        dilation(dilation_rate),
        padding(padding_length),
        has_bias(uses_bias) {}

  /// The attributes that a transposed convolution also has, up to the padding.
  static void visit_filter_attributes(auto& op, auto&& visit) {
    visit(Attribute{.name = "channels", .min = 1, .max = kMaxChannelCount, .is_required = true},
          op.channel_count);
    visit(Attribute{.name = "kernel", .min = 1, .max = kMaxKernelSize, .is_required = true},
          op.kernel_size);
    visit(Attribute{"stride", 1, kMaxStride}, op.stride);
    visit(Attribute{"dilation", 1, kMaxStride}, op.dilation);
  }

  static void visit_attributes(auto& op, auto&& visit) {
    visit_filter_attributes(op, visit);
    visit(Attribute{.name = "padding", .max = kMaxStride, .same_value = op.get_span() / 2},
          op.padding);
    visit(Attribute{"bias"}, op.has_bias);
    visit(
        Attribute{.name = "groups", .min = 1, .max = kMaxChannelCount, .is_default_omitted = true},
        op.group_count);
    visit(
        Attribute{
            .name = "padding_mode", .keywords = kPaddingModeNames, .is_default_omitted = true},
        op.padding_mode);
  }

  void validate(int input_channel_count) const {
    check_channel_divisor("groups", group_count, input_channel_count);
    check_channel_divisor("groups", group_count, channel_count);
  }

  /// The padding as a separate operation.
  [[nodiscard]] Pad get_pad() const {
    return {{}, {padding, padding, padding, padding}, padding_mode};
  }

  /// The side of the dilated kernel, in input pixels.
  [[nodiscard]] constexpr int get_span() const { return dilation * (kernel_size - 1) + 1; }

  [[nodiscard]] int infer_channel_count(std::span<const int> /*input_channel_counts*/) const {
    return channel_count;
  }

  /// A side is zero if the padded input is smaller than the dilated kernel.
  [[nodiscard]] Extent infer_extent(std::span<const Extent> input_extents) const {
    const auto infer_length = [this](int padded_length) {
      return padded_length < get_span() ? 0 : (padded_length - get_span()) / stride + 1;
    };
    const Extent padded = get_pad().infer_extent(input_extents);
    return {infer_length(padded.height), infer_length(padded.width)};
  }

  [[nodiscard]] PixelRange compute_input_range(PixelRange output, Axis /*axis*/) const {
    return {output.first * stride - padding, output.last * stride - padding + get_span() - 1};
  }

  [[nodiscard]] std::vector<ParameterSpec> list_parameters(int input_channel_count) const {
    return list_filter_parameters(channel_count, input_channel_count / group_count);
  }

  /// A weight of `row_count` x `column_count` filters and the bias, initialized as in PyTorch.
  [[nodiscard]] std::vector<ParameterSpec> list_filter_parameters(int row_count,
                                                                  int column_count) const {
    const double bound = 1 / (std::sqrt(column_count) * kernel_size);
    std::vector<ParameterSpec> parameters{
        {"weight", {row_count, column_count, kernel_size, kernel_size}, 0, bound}};
    if (has_bias) parameters.push_back({"bias", {channel_count}, 0, bound});
    return parameters;
  }

  [[nodiscard]] double count_pixel_flops(int input_channel_count) const {
    return 2.0 * channel_count * input_channel_count * kernel_size * kernel_size / group_count;
  }

  bool operator==(const Conv&) const = default;
};

}  // namespace denoise::graph::ops
