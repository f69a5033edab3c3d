#pragma once

#include "graph/op_base.h"

namespace denoise::graph::ops {

/// torch.nn.BatchNorm2d with running statistics.
struct BatchNorm : OpBase {
  static constexpr std::string_view kTypeName = "batch_norm";
  static constexpr FusionRole kFusionRole = FusionRole::kNormalization;
  static constexpr double kDefaultMomentum = 0.1;

  double epsilon = 1e-5;
  double momentum = kDefaultMomentum;  // the weight of the batch statistics
  bool is_affine = true;

  static void visit_attributes(auto& op, auto&& visit) {
    visit(Attribute{.name = "eps", .max = 1, .is_default_omitted = true}, op.epsilon);
    visit(Attribute{.name = "momentum", .max = 1, .is_default_omitted = true}, op.momentum);
    visit(Attribute{.name = "affine", .is_default_omitted = true}, op.is_affine);
  }

  [[nodiscard]] std::vector<ParameterSpec> list_parameters(int input_channel_count) const {
    return list_affine_parameters(is_affine, input_channel_count);
  }

  bool operator==(const BatchNorm&) const = default;
};

}  // namespace denoise::graph::ops
