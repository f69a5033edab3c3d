#pragma once

#include "graph/op_base.h"

namespace denoise::graph::ops {

/// torch.nn.PixelShuffle.
struct PixelShuffle : OpBase {
  static constexpr std::string_view kTypeName = "pixel_shuffle";

  int factor = 2;

  static void visit_attributes(auto& op, auto&& visit) {
    visit(
        Attribute{.name = "factor", .min = 1, .max = kMaxShuffleFactor, .alias = "upscale_factor"},
        op.factor);
  }

  void validate(int input_channel_count) const {
    check_channel_divisor("factor * factor", factor * factor, input_channel_count);
  }

  [[nodiscard]] int infer_channel_count(std::span<const int> input_channel_counts) const {
    return input_channel_counts.front() / (factor * factor);
  }

  [[nodiscard]] Extent infer_extent(std::span<const Extent> input_extents) const {
    return scale_extent(input_extents.front(), factor);
  }

  [[nodiscard]] PixelRange compute_input_range(PixelRange output, Axis /*axis*/) const {
    return {output.first / factor, output.last / factor};
  }

  [[nodiscard]] Equivariance get_equivariance() const { return {1, factor}; }

  bool operator==(const PixelShuffle&) const = default;
};

}  // namespace denoise::graph::ops
