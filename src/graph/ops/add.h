#pragma once

#include "graph/op_base.h"

namespace denoise::graph::ops {

/// The elementwise sum of inputs of equal shape.
struct Add : OpBase {
  static constexpr std::string_view kTypeName = "add";
  static constexpr bool kIsVariadic = true;

  bool operator==(const Add&) const = default;
};

}  // namespace denoise::graph::ops
