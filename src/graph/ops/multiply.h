#pragma once

#include "graph/op_base.h"

namespace denoise::graph::ops {

/// The elementwise product of inputs of equal extent. An input with one channel is broadcast.
struct Multiply : OpBase {
  static constexpr std::string_view kTypeName = "multiply";
  static constexpr bool kIsVariadic = true;

  static int infer_channel_count(std::span<const int> input_channel_counts);

  bool operator==(const Multiply&) const = default;
};

}  // namespace denoise::graph::ops
