#pragma once

#include "graph/op_base.h"

namespace denoise::graph::ops {

/// The logistic function, as torch.nn.Sigmoid.
struct Sigmoid : OpBase {
  static constexpr std::string_view kTypeName = "sigmoid";

  bool operator==(const Sigmoid&) const = default;
};

}  // namespace denoise::graph::ops
