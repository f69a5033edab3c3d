#pragma once

#include "graph/op_base.h"

namespace denoise::graph::ops {

/// max(x, negative_slope * x), as torch.nn.LeakyReLU.
struct LeakyRelu : OpBase {
  static constexpr std::string_view kTypeName = "leaky_relu";
  static constexpr FusionRole kFusionRole = FusionRole::kActivation;

  float negative_slope = 0.01F;

  static void visit_attributes(auto& op, auto&& visit) {
    visit(Attribute{"slope", 0, 1}, op.negative_slope);
  }

  [[nodiscard]] float get_negative_slope() const { return negative_slope; }

  bool operator==(const LeakyRelu&) const = default;
};

}  // namespace denoise::graph::ops
