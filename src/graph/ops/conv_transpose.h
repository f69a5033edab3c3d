#pragma once

#include <algorithm>

#include "graph/ops/conv.h"

namespace denoise::graph::ops {

/// torch.nn.ConvTranspose2d with a square kernel.
struct ConvTranspose : OpBase {
  static constexpr std::string_view kTypeName = "conv_transpose";

  Conv filter;  // the arguments that Conv2d also has; `padding` crops the output
  int output_padding = 0;

  static void visit_attributes(auto& op, auto&& visit) {
    Conv::visit_filter_attributes(op.filter, visit);
    visit(Attribute{"padding", 0, kMaxStride}, op.filter.padding);
    visit(Attribute{"output_padding", 0, kMaxStride}, op.output_padding);
    visit(Attribute{"bias"}, op.filter.has_bias);
    visit(Attribute{"groups", 1, kMaxChannelCount}, op.filter.group_count);
  }

  void validate(int input_channel_count) const;

  [[nodiscard]] int infer_channel_count(std::span<const int> /*input_channel_counts*/) const {
    return filter.channel_count;
  }

  /// A side is zero if `padding` crops the entire output.
  [[nodiscard]] Extent infer_extent(std::span<const Extent> input_extents) const {
    const Extent scaled = scale_extent(input_extents.front(), filter.stride);
    const int growth = filter.get_span() - filter.stride - 2 * filter.padding + output_padding;
    return {std::max(0, scaled.height + growth), std::max(0, scaled.width + growth)};
  }

  /// Nonempty even for pixels between the taps, which contain only the bias.
  [[nodiscard]] PixelRange compute_input_range(PixelRange output, Axis /*axis*/) const {
    const int64_t last = (output.last + filter.padding) / filter.stride;
    const int64_t first =
        (output.first + filter.padding - filter.get_span() + filter.stride) / filter.stride;
    return {std::min(first, last), last};
  }

  [[nodiscard]] Equivariance get_equivariance() const {
    return {1, filter.stride, filter.padding / filter.stride + 2};
  }

  [[nodiscard]] std::vector<ParameterSpec> list_parameters(int input_channel_count) const {
    return filter.list_filter_parameters(input_channel_count,
                                         filter.channel_count / filter.group_count);
  }

  [[nodiscard]] double count_pixel_flops(int input_channel_count) const {
    return filter.count_pixel_flops(input_channel_count) / (filter.stride * filter.stride);
  }

  /// The convolution, if there is one, that gives the same result when the weight's channel axes
  /// are swapped and its spatial axes are reversed.
  [[nodiscard]] std::optional<Conv> find_equivalent_conv() const {
    Conv conv = filter;
    conv.padding = filter.get_span() - 1 - filter.padding;
    const bool is_equivalent =
        conv.stride == 1 && conv.group_count == 1 && output_padding == 0 && conv.padding >= 0;
    return is_equivalent ? std::optional(conv) : std::nullopt;
  }

  bool operator==(const ConvTranspose&) const = default;
};

}  // namespace denoise::graph::ops
