#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

#include "engine/model.h"
#include "graph/fusion.h"
#include "kernels/batch_norm.h"

namespace denoise::engine {

/// Non-owning device pointers to the tensors of one fused op; null where it has none.
struct OpBinding {
  const float* weight = nullptr;
  const float* bias = nullptr;  // null if the BatchNorm's `conv_bias` replaces it
  float* weight_gradient = nullptr;
  float* bias_gradient = nullptr;
  std::optional<kernels::BatchNormArgs> batch_norm;
};

/// Maps a model's tensors to kernel arguments, and owns the accumulators of BatchNorm and the loss.
/// The model must outlive the binding.
struct ParameterBinding {
  ParameterBinding(const Model& model, const std::vector<graph::FusedOp>& fused_ops);

  std::vector<OpBinding> ops;  // per fused op
  at::Tensor sums;             // fp64: the loss, followed by the sums of each BatchNorm
  at::Tensor coefficients;     // fp32: the derived arrays of each BatchNorm
};

}  // namespace denoise::engine
