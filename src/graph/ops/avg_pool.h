#pragma once

#include "graph/pooling.h"

namespace denoise::graph::ops {

/// torch.nn.AvgPool2d.
struct AvgPool : Pooling {
  static constexpr std::string_view kTypeName = "avg_pool";

  bool counts_padding = true;  // in the divisor

  static void visit_attributes(auto& op, auto&& visit) {
    visit_window_attributes(op, visit);
    visit(Attribute{"count_include_pad"}, op.counts_padding);
  }

  bool operator==(const AvgPool&) const = default;
};

}  // namespace denoise::graph::ops
