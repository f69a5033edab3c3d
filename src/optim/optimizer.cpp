#include "optim/optimizer.h"

#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_fused_sgd.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace denoise::optim {
namespace {

/// Equivalent to torch.nn.utils.clip_grad_norm_.
void clip_gradient_norm(const at::Tensor& gradient, double max_norm) {
  gradient.div_(gradient.norm().add_(1e-6).div_(max_norm).clamp_min_(1));
}

}  // namespace

Optimizer::Optimizer(engine::Model& model, const OptimizerOptions& options,
                     Standardization standardization)
    : model_(&model),
      options_(options),
      standardization_(std::move(standardization)),
      muon_(model.get_graph(), options),
      unfolded_weights_(model.get_flat_parameters().clone()),
      adam_first_moment_(unfolded_weights_.new_zeros(unfolded_weights_.sizes())),
      adam_second_moment_(unfolded_weights_.new_zeros(unfolded_weights_.sizes())),
      adam_step_count_(unfolded_weights_.new_zeros({})),
      sgd_momentum_(unfolded_weights_.new_zeros(unfolded_weights_.sizes())) {
  standardization_.unfold_weights(unfolded_weights_);
}

void Optimizer::apply_step(const StepHyperparameters& hyperparameters, const at::Tensor& overflow) {
  const at::Tensor& gradient = model_->get_flat_gradients();
  standardization_.unfold_gradient(gradient);
  if (options_.max_gradient_norm) clip_gradient_norm(gradient, *options_.max_gradient_norm);

  std::optional<at::Tensor> found_inf;  // the fused kernels' name for the overflow flag
  if (overflow.defined()) found_inf = overflow.to(at::kFloat).reshape({});
  if (hyperparameters.optimizer == OptimizerType::kAdam) {
    // The fused kernel does not increment the step count.
    adam_step_count_.add_(1);
    if (found_inf) adam_step_count_.sub_(*found_inf);
    const AdamOptions& adam_options = options_.adam;
    at::_fused_adam_(unfolded_weights_, gradient, adam_first_moment_, adam_second_moment_, {},
                     adam_step_count_, hyperparameters.learning_rate, adam_options.beta1,
                     adam_options.beta2, options_.weight_decay, adam_options.epsilon,
                     /*amsgrad=*/false, /*maximize=*/false,
                     /*grad_scale=*/std::nullopt, found_inf);
    // Muon overwrites Adam's update in its layers, whose moments remain valid for a branch without
    // Muon. Those layers are not folded, so the model still has their weights before this step.
    muon_.apply_step({model_->get_flat_parameters(), gradient, adam_first_moment_},
                     hyperparameters.muon_learning_rate, overflow, unfolded_weights_);
  } else {
    // A zero-initialized buffer reproduces torch.optim's special case for the first step.
    std::vector<at::Tensor> momentum_buffers;
    if (options_.sgd.momentum != 0) momentum_buffers.push_back(sgd_momentum_);
    at::_fused_sgd_(unfolded_weights_, gradient, momentum_buffers, options_.weight_decay,
                    options_.sgd.momentum, hyperparameters.learning_rate, /*dampening=*/0,
                    /*nesterov=*/false, /*maximize=*/false, /*is_first_step=*/false,
                    /*grad_scale=*/std::nullopt, found_inf);
  }
  standardization_.fold_weights(model_->get_flat_parameters().copy_(unfolded_weights_));
}

engine::NamedTensors Optimizer::get_state() const {
  engine::NamedTensors state{{"adam.steps", adam_step_count_}};
  const auto add_views = [&](const std::string& prefix, const at::Tensor& flat_vector) {
    for (const auto& [name, view] : model_->unflatten(flat_vector)) state[prefix + name] = view;
  };
  add_views("weights/", unfolded_weights_);
  add_views("adam.mean/", adam_first_moment_);
  add_views("adam.square/", adam_second_moment_);
  add_views("sgd.momentum/", sgd_momentum_);
  return state;
}

}  // namespace denoise::optim
