#pragma once

#include "graph/pooling.h"

namespace denoise::graph::ops {

/// torch.nn.MaxPool2d.
struct MaxPool : Pooling {
  static constexpr std::string_view kTypeName = "max_pool";

  static void visit_attributes(auto& op, auto&& visit) {
    visit_window_attributes(op, visit);
    visit(Attribute{"dilation", 1, kMaxStride}, op.dilation);
  }

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): rejects windows of only padding
  [[nodiscard]] Extent infer_extent(std::span<const Extent> input_extents) const;

  bool operator==(const MaxPool&) const = default;
};

}  // namespace denoise::graph::ops
