#pragma once

#include "graph/op_base.h"

namespace denoise::graph::ops {

/// The first input minus the others, which have the same shape.
struct Subtract : OpBase {
  static constexpr std::string_view kTypeName = "subtract";
  static constexpr bool kIsVariadic = true;

  bool operator==(const Subtract&) const = default;
};

}  // namespace denoise::graph::ops
