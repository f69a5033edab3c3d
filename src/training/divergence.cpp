#include "training/divergence.h"

#include <cmath>
#include <string>

namespace denoise::training {
namespace {

/// The keys and values of the learning rates that can cause a divergence under `optimizer`.
std::string format_learning_rates(const optim::OptimizerOptions& options,
                                  optim::OptimizerType optimizer) {
  const auto format_key = [](const char* optimizer_name, double learning_rate) {
    return fmt::format("`optimizer.{}.lr` ({:g})", optimizer_name, learning_rate);
  };
  if (optimizer == optim::OptimizerType::kSgd) return format_key("sgd", options.sgd.learning_rate);
  std::string adam_text = format_key("adam", options.adam.learning_rate);
  if (!options.muon.learning_rate) return adam_text;
  // Muon's updates are scaled to match Adam's, so the two learning rates are comparable.
  std::string muon_text = format_key("muon", *options.muon.learning_rate);
  if (*options.muon.learning_rate > options.adam.learning_rate) return muon_text;
  return muon_text + " and " + adam_text;
}

}  // namespace

DivergenceError::DivergenceError(std::string_view symptom,
                                 const checkpoint::TrainProgress& progress,
                                 const optim::OptimizerOptions& options)
    : Error(
          "{} after step {}, in epoch {}. Existing checkpoints are unchanged; lower {} and set a "
          "new `output`, with --resume to branch from a checkpoint",
          symptom, progress.position.step_count, progress.position.epoch_count + 1,
          format_learning_rates(options, progress.current_epoch.hyperparameters.optimizer)) {}

void check_finite_state(const TrainState& state, const optim::OptimizerOptions& options) {
  if (!std::isfinite(state.read_mean_loss().value_or(0))) {
    throw DivergenceError("the loss is not finite", state.get_progress(), options);
  }
  if (!state.has_finite_weights()) {
    throw DivergenceError("the weights are not finite", state.get_progress(), options);
  }
}

}  // namespace denoise::training
