#pragma once

#include "graph/op_base.h"

namespace denoise::graph::ops {

/// The operation of node 0, which has no inputs. It cannot be declared in `model.layers`.
struct Input : OpBase {
  static constexpr std::string_view kTypeName = "input";

  bool operator==(const Input&) const = default;
};

}  // namespace denoise::graph::ops
