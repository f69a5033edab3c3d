#pragma once

#include <ATen/core/Tensor.h>

#include "engine/model.h"
#include "optim/lr_scheduler.h"
#include "optim/muon.h"
#include "optim/options.h"
#include "optim/standardization.h"

namespace denoise::optim {

/// Adam, Muon and SGD as torch.optim defines them, on a model's flat parameter vector. No method
/// synchronizes with the device. Not thread-safe.
class Optimizer {
 public:
  /// The number of state vectors, each with the size of the parameter vector.
  static constexpr int kStateVectorCount = 4;

  /// Starts from the current parameters of `model`, which must outlive the optimizer.
  Optimizer(engine::Model& model, const OptimizerOptions& options, Standardization standardization);

  /// Updates the model's parameters and overwrites its gradients. If the scalar `overflow` is
  /// defined and 1, the parameters and the state are unchanged.
  void apply_step(const StepHyperparameters& hyperparameters, const at::Tensor& overflow = {});

  /// Returns views of the state by checkpoint tensor name. Copying into them restores the state.
  [[nodiscard]] engine::NamedTensors get_state() const;

 private:
  engine::Model* model_;
  OptimizerOptions options_;
  Standardization standardization_;
  Muon muon_;
  at::Tensor unfolded_weights_;
  at::Tensor adam_first_moment_;  // also Muon's momentum
  at::Tensor adam_second_moment_;
  at::Tensor adam_step_count_;
  at::Tensor sgd_momentum_;
};

}  // namespace denoise::optim
