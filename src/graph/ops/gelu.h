#pragma once

#include "graph/op_base.h"

namespace denoise::graph::ops {

/// torch.nn.GELU.
struct Gelu : OpBase {
  static constexpr std::string_view kTypeName = "gelu";

  enum class Approximation : uint8_t { kNone, kTanh };
  static constexpr std::array<std::string_view, 2> kApproximationNames{"none", "tanh"};

  Approximation approximation = Approximation::kNone;

  static void visit_attributes(auto& op, auto&& visit) {
    visit(Attribute{.name = "approximate", .keywords = kApproximationNames}, op.approximation);
  }

  bool operator==(const Gelu&) const = default;
};

}  // namespace denoise::graph::ops
