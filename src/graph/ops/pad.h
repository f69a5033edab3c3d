#pragma once

#include "graph/op_base.h"

namespace denoise::graph::ops {

enum class PaddingMode : uint8_t { kConstant, kReflect, kReplicate, kCircular };

/// torch.nn.functional.pad along the height and width. A negative margin crops.
struct Pad : OpBase {
  static constexpr std::string_view kTypeName = "pad";
  static constexpr std::array<std::string_view, 4> kModeNames{"constant", "reflect", "replicate",
                                                              "circular"};

  Margins margins{};
  PaddingMode mode = PaddingMode::kConstant;
  double value = 0;  // for kConstant

  static void visit_attributes(auto& op, auto&& visit) {
    visit(Attribute{.name = "padding",
                    .min = -kMaxStride,
                    .max = kMaxStride,
                    .is_required = true,
                    .alias = "pad"},
          op.margins);
    visit(Attribute{.name = "mode", .keywords = kModeNames}, op.mode);
    visit(Attribute{"value", -kMaxConstant, kMaxConstant}, op.value);
  }

  void validate(int input_channel_count) const;

  /// Throws InputError if the input is too small for `mode`. A side is zero if the negative
  /// margins remove the entire input.
  [[nodiscard]] Extent infer_extent(std::span<const Extent> input_extents) const;

  [[nodiscard]] PixelRange compute_input_range(PixelRange output, Axis axis) const;
  [[nodiscard]] bool supports_tiles() const { return mode != PaddingMode::kCircular; }
  [[nodiscard]] Equivariance get_equivariance() const;

  /// The left or top margin.
  [[nodiscard]] int get_leading_margin(bool is_vertical) const {
    return margins[is_vertical ? 2 : 0];
  }

  bool operator==(const Pad&) const = default;
};

}  // namespace denoise::graph::ops
