#pragma once

// The LibTorch implementation of each operation, for the reference module and for operations
// without a native kernel.

#include <ATen/core/Tensor.h>

#include <functional>
#include <span>
#include <string_view>

#include "graph/op.h"

namespace denoise::kernels::libtorch {

struct OpArguments {
  std::span<const at::Tensor> inputs;  // slices x channels x height x width
  /// Returns the node's parameter or buffer, such as "weight". Unused by stateless operations.
  std::function<at::Tensor(std::string_view)> get_tensor{};
  bool is_training = false;
};

/// Differentiable with autograd. In training mode, BatchNorm updates its buffers in place.
at::Tensor apply_op(const graph::Op& op, const OpArguments& arguments);

}  // namespace denoise::kernels::libtorch
