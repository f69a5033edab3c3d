#pragma once

#include "graph/op_base.h"

namespace denoise::graph::ops {

/// torch.nn.GroupNorm.
struct GroupNorm : OpBase {
  static constexpr std::string_view kTypeName = "group_norm";

  int group_count = 1;
  double epsilon = 1e-5;
  bool is_affine = true;

  static void visit_attributes(auto& op, auto&& visit) {
    visit(Attribute{.name = "num_groups",
                    .min = 1,
                    .max = kMaxChannelCount,
                    .is_required = true,
                    .alias = "groups"},
          op.group_count);
    visit(Attribute{"eps", 0, 1}, op.epsilon);
    visit(Attribute{"affine"}, op.is_affine);
  }

  void validate(int input_channel_count) const {
    check_channel_divisor("num_groups", group_count, input_channel_count);
  }

  static bool supports_tiles() { return false; }

  [[nodiscard]] std::vector<ParameterSpec> list_parameters(int input_channel_count) const {
    return list_affine_parameters(is_affine, input_channel_count);
  }

  bool operator==(const GroupNorm&) const = default;
};

}  // namespace denoise::graph::ops
