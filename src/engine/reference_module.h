#pragma once

// A model as a torch::nn::Module under plain autograd: the reference for the planned step. The
// functions compute in the dtype and on the device of `inputs`, which is slices x channels x height
// x width, and do not modify the model.

#include <ATen/core/Tensor.h>

#include <functional>

#include "engine/model.h"
#include "engine/options.h"

namespace denoise::engine {

/// Maps the network's output to a differentiable scalar.
using LossFunction = std::function<at::Tensor(const at::Tensor&)>;

LossFunction create_loss_function(Loss loss, const at::Tensor& targets);

struct ReferenceStep {
  at::Tensor output;
  at::Tensor loss;
  at::Tensor input_gradient;  // undefined unless requested
  NamedTensors gradients;
  NamedTensors buffers;  // after the step
};

/// A forward pass in training mode, followed by a backward pass unless `loss_function` is empty.
ReferenceStep run_reference_step(const Model& model, const at::Tensor& inputs,
                                 const LossFunction& loss_function,
                                 bool input_requires_grad = false);

/// A forward pass in evaluation mode.
at::Tensor run_reference_inference(const Model& model, const at::Tensor& inputs);

}  // namespace denoise::engine
