#pragma once

#include "graph/op_base.h"

namespace denoise::graph::ops {

/// torch.nn.PixelUnshuffle.
struct PixelUnshuffle : OpBase {
  static constexpr std::string_view kTypeName = "pixel_unshuffle";

  int factor = 2;

  static void visit_attributes(auto& op, auto&& visit) {
    visit(
        Attribute{
            .name = "factor", .min = 1, .max = kMaxShuffleFactor, .alias = "downscale_factor"},
        op.factor);
  }

  [[nodiscard]] int infer_channel_count(std::span<const int> input_channel_counts) const {
    return input_channel_counts.front() * factor * factor;
  }

  /// Throws InputError unless `factor` divides both sides.
  [[nodiscard]] Extent infer_extent(std::span<const Extent> input_extents) const;

  [[nodiscard]] PixelRange compute_input_range(PixelRange output, Axis /*axis*/) const {
    return {output.first * factor, (output.last + 1) * factor - 1};
  }

  [[nodiscard]] Equivariance get_equivariance() const { return {factor, 1}; }

  bool operator==(const PixelUnshuffle&) const = default;
};

}  // namespace denoise::graph::ops
