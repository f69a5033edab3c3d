#pragma once

#include "graph/op_base.h"

namespace denoise::graph::ops {

/// factor * x + offset, with constant coefficients.
struct Scale : OpBase {
  static constexpr std::string_view kTypeName = "scale";

  double factor = 1;
  double offset = 0;

  static void visit_attributes(auto& op, auto&& visit) {
    visit(Attribute{"factor", -kMaxConstant, kMaxConstant}, op.factor);
    visit(Attribute{"offset", -kMaxConstant, kMaxConstant}, op.offset);
  }

  bool operator==(const Scale&) const = default;
};

}  // namespace denoise::graph::ops
