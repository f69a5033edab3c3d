#pragma once

#include "graph/op_base.h"

namespace denoise::graph::ops {

/// torch.nn.PReLU, with one slope or one per channel.
struct Prelu : OpBase {
  static constexpr std::string_view kTypeName = "prelu";

  int slope_count = 1;
  double initial_slope = 0.25;

  static void visit_attributes(auto& op, auto&& visit) {
    visit(Attribute{"num_parameters", 1, kMaxChannelCount}, op.slope_count);
    visit(Attribute{"init", -kMaxConstant, kMaxConstant}, op.initial_slope);
  }

  void validate(int input_channel_count) const;

  [[nodiscard]] std::vector<ParameterSpec> list_parameters(int /*input_channel_count*/) const {
    return {{.name = "weight", .shape = {slope_count}, .initial_mean = initial_slope}};
  }

  bool operator==(const Prelu&) const = default;
};

}  // namespace denoise::graph::ops
