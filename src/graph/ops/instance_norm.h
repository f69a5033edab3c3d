#pragma once

#include "graph/ops/group_norm.h"

namespace denoise::graph::ops {

/// torch.nn.InstanceNorm2d without running statistics.
struct InstanceNorm : OpBase {
  static constexpr std::string_view kTypeName = "instance_norm";

  double epsilon = 1e-5;
  bool is_affine = false;

  static void visit_attributes(auto& op, auto&& visit) {
    visit(Attribute{"eps", 0, 1}, op.epsilon);
    visit(Attribute{"affine"}, op.is_affine);
  }

  /// Throws InputError for a single pixel, as PyTorch does.
  static Extent infer_extent(std::span<const Extent> input_extents);

  static bool supports_tiles() { return false; }

  [[nodiscard]] std::vector<ParameterSpec> list_parameters(int input_channel_count) const {
    return list_affine_parameters(is_affine, input_channel_count);
  }

  /// The equivalent operation, which has one group per channel.
  [[nodiscard]] GroupNorm to_group_norm(int channel_count) const {
    return {{}, channel_count, epsilon, is_affine};
  }

  bool operator==(const InstanceNorm&) const = default;
};

}  // namespace denoise::graph::ops
