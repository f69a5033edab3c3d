#pragma once

#include "graph/op_base.h"

namespace denoise::graph::ops {

/// The hyperbolic tangent, as torch.nn.Tanh.
struct Tanh : OpBase {
  static constexpr std::string_view kTypeName = "tanh";

  bool operator==(const Tanh&) const = default;
};

}  // namespace denoise::graph::ops
