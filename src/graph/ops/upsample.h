#pragma once

#include "graph/op_base.h"

namespace denoise::graph::ops {

/// torch.nn.Upsample with an integer factor.
struct Upsample : OpBase {
  static constexpr std::string_view kTypeName = "upsample";

  enum class Mode : uint8_t { kBilinear, kNearest, kBicubic };
  static constexpr std::array<std::string_view, 3> kModeNames{"bilinear", "nearest", "bicubic"};

  int factor = 2;
  Mode mode = Mode::kBilinear;
  bool aligns_corners = true;  // ignored by kNearest

  static void visit_attributes(auto& op, auto&& visit) {
    visit(Attribute{"factor", 1, kMaxStride}, op.factor);
    visit(Attribute{.name = "mode", .keywords = kModeNames, .is_default_omitted = true}, op.mode);
    visit(Attribute{.name = "align_corners", .is_default_omitted = true}, op.aligns_corners);
  }

  /// Such an operation is not translation-equivariant, so it has kernels of its own.
  [[nodiscard]] constexpr bool is_aligned_bilinear() const {
    return mode == Mode::kBilinear && aligns_corners;
  }

  [[nodiscard]] Extent infer_extent(std::span<const Extent> input_extents) const {
    return scale_extent(input_extents.front(), factor);
  }

  [[nodiscard]] PixelRange compute_input_range(PixelRange output, Axis axis) const {
    if (!is_aligned_bilinear()) {
      const int radius = mode == Mode::kNearest ? 0 : 2;
      return {output.first / factor - radius, output.last / factor + radius};
    }
    if (axis.output_length == 1) return output;
    // One extra pixel on each side, because kernels compute the position in floating point.
    return {output.first * (axis.input_length - 1) / (axis.output_length - 1) - 1,
            output.last * (axis.input_length - 1) / (axis.output_length - 1) + 2};
  }

  [[nodiscard]] bool supports_tiles() const { return mode != Mode::kBicubic || !aligns_corners; }
  [[nodiscard]] Equivariance get_equivariance() const { return {1, factor}; }

  bool operator==(const Upsample&) const = default;
};

}  // namespace denoise::graph::ops
