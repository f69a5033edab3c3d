#pragma once

#include "graph/op_base.h"

namespace denoise::graph::ops {

/// max(x, 0), as torch.nn.ReLU.
struct Relu : OpBase {
  static constexpr std::string_view kTypeName = "relu";
  static constexpr FusionRole kFusionRole = FusionRole::kActivation;

  static float get_negative_slope() { return 0; }

  bool operator==(const Relu&) const = default;
};

}  // namespace denoise::graph::ops
