#pragma once

#include <string_view>

#include "core/error.h"
#include "optim/options.h"
#include "training/train_state.h"

namespace denoise::training {

/// Training has diverged, so the current weights are not saved.
class DivergenceError : public Error {
 public:
  /// The message contains `symptom`, the step and epoch of `progress`, and the learning rates in
  /// `options` that can be the cause.
  DivergenceError(std::string_view symptom, const checkpoint::TrainProgress& progress,
                  const optim::OptimizerOptions& options);
};

/// Throws DivergenceError unless the loss and the weights are finite. Synchronizes the device.
void check_finite_state(const TrainState& state, const optim::OptimizerOptions& options);

}  // namespace denoise::training
