#pragma once

#include "graph/op_base.h"

namespace denoise::graph::ops {

/// x * sigmoid(x), as torch.nn.SiLU.
struct Silu : OpBase {
  static constexpr std::string_view kTypeName = "silu";

  bool operator==(const Silu&) const = default;
};

}  // namespace denoise::graph::ops
