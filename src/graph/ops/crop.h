#pragma once

#include <algorithm>

#include "graph/op_base.h"

namespace denoise::graph::ops {

/// A center crop of the first input to the minimum height and width of all inputs.
struct Crop : OpBase {
  static constexpr std::string_view kTypeName = "crop";
  static constexpr FusionRole kFusionRole = FusionRole::kCrop;
  static constexpr bool kIsVariadic = true;

  static int infer_channel_count(std::span<const int> input_channel_counts) {
    return input_channel_counts.front();
  }

  static Extent infer_extent(std::span<const Extent> input_extents) {
    return {std::ranges::min(input_extents, {}, &Extent::height).height,
            std::ranges::min(input_extents, {}, &Extent::width).width};
  }

  bool operator==(const Crop&) const = default;
};

}  // namespace denoise::graph::ops
