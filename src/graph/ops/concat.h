#pragma once

#include <numeric>

#include "graph/op_base.h"

namespace denoise::graph::ops {

/// Concatenation along the channel axis. As a FusedOp with one input, it is a copy.
struct Concat : OpBase {
  static constexpr std::string_view kTypeName = "concat";
  static constexpr FusionRole kFusionRole = FusionRole::kConcatenation;
  static constexpr bool kIsVariadic = true;

  static int infer_channel_count(std::span<const int> input_channel_counts) {
    return std::reduce(input_channel_counts.begin(), input_channel_counts.end());
  }

  bool operator==(const Concat&) const = default;
};

}  // namespace denoise::graph::ops
