#include "optim/lr_scheduler.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace denoise::optim {
namespace {

// Adam's first steps change every weight by the full learning rate, and a run of a few dozen steps
// is too short to recover from those updates.
constexpr double kMinWarmupStepCount = 20;

/// A new network's running statistics start at default values, and its activations change quickly
/// in the first steps. At the standard momentum, a short run would be saved with stale statistics.
double compute_startup_momentum(int64_t step_count) {
  constexpr double kHalvingStepCount = 4;
  return std::max(kHalvingStepCount / (kHalvingStepCount + static_cast<double>(step_count)),
                  graph::ops::BatchNorm::kDefaultMomentum);
}

}  // namespace

const char* to_string(OptimizerType type) { return type == OptimizerType::kAdam ? "adam" : "sgd"; }

LrScheduler::LrScheduler(const OptimizerOptions& options, const RunLength& run_length,
                         bool is_pretrained)
    : options_(options),
      run_length_(run_length),
      is_pretrained_(is_pretrained),
      // In floating point, 100 * 0.29 is slightly less than 29.
      adam_epoch_count_(
          static_cast<int>(std::floor(run_length.epoch_count * options.switch_fraction + 1e-9))) {}

StepHyperparameters LrScheduler::advance_state(const TrainPosition& position,
                                               SchedulerState& state) const {
  const double time_fraction = compute_time_fraction(position);
  const double step_fraction =
      1 / (static_cast<double>(run_length_.batches_per_epoch) * run_length_.epoch_count);
  const auto batch_count = static_cast<double>(
      position.epoch_count * run_length_.batches_per_epoch + position.batch_count);
  const double progress = std::min(std::max(batch_count * step_fraction, time_fraction), 1.0);

  if (position.epoch_count >= adam_epoch_count_ || time_fraction > options_.switch_fraction) {
    state.has_switched_to_sgd = true;
  }
  StepHyperparameters hyperparameters =
      state.has_switched_to_sgd
          ? StepHyperparameters{OptimizerType::kSgd, options_.sgd.learning_rate}
          : StepHyperparameters{OptimizerType::kAdam, options_.adam.learning_rate,
                                options_.muon.learning_rate.value_or(0)};
  if (options_.schedule == LrSchedule::kConstant) return hyperparameters;

  const double warmup_factor =
      (progress + step_fraction) / std::max(options_.warmup_fraction, progress + step_fraction);
  const double cosine = (1 + std::cos(std::numbers::pi * progress)) / 2;
  const double decay_factor = std::lerp(options_.final_lr_factor, 1.0, cosine);
  const int64_t startup_step_count = position.step_count + state.startup_step_offset;
  const double warmup_limit = compute_warmup_limit(startup_step_count + 1);
  // In a short run that was extended, the increasing limit must not raise the learning rate.
  const double limit_ratio =
      warmup_limit / compute_warmup_limit(std::max<int64_t>(startup_step_count, 1));
  if (state.warmup_factor == 1 && decay_factor > state.decay_factor && limit_ratio > 1) {
    state.decay_factor /= limit_ratio + 1e-12;  // exceeds the rounding error
  }
  state.warmup_factor = std::max(state.warmup_factor, warmup_factor);
  state.decay_factor = std::min(state.decay_factor, decay_factor);

  const double factor = std::min(state.warmup_factor, warmup_limit) * state.decay_factor;
  hyperparameters.learning_rate *= factor;
  hyperparameters.muon_learning_rate *= factor;
  if (!is_pretrained_ || state.has_untrained_statistics) {
    hyperparameters.batch_norm_momentum = compute_startup_momentum(startup_step_count);
  }
  return hyperparameters;
}

/// The upper bound on the warmup factor of the 1-based step `step_number`.
double LrScheduler::compute_warmup_limit(int64_t step_number) const {
  if (options_.warmup_fraction <= 0) return 1;
  return std::min(static_cast<double>(step_number) / kMinWarmupStepCount, 1.0);
}

double LrScheduler::compute_time_fraction(const TrainPosition& position) const {
  return run_length_.max_minutes ? position.elapsed_seconds / (60 * *run_length_.max_minutes) : 0;
}

bool LrScheduler::is_epoch_complete(const TrainPosition& position) const {
  return position.batch_count >= run_length_.batches_per_epoch ||
         compute_time_fraction(position) >= 1;
}

bool LrScheduler::is_run_complete(const TrainPosition& position) const {
  return position.epoch_count >= run_length_.epoch_count ||
         (position.batch_count == 0 && compute_time_fraction(position) >= 1);
}

std::string LrScheduler::format_remaining_schedule(const TrainPosition& position,
                                                   const SchedulerState& state) const {
  const int last_adam_epoch = state.has_switched_to_sgd
                                  ? position.epoch_count
                                  : std::max(adam_epoch_count_, position.epoch_count);
  std::string text;
  const auto append_phase = [&text](const std::string& optimizer_name, double learning_rate,
                                    int first_epoch, int last_epoch) {
    if (first_epoch > last_epoch) return;
    text += fmt::format(
        "{}{} at {:g} in {}", text.empty() ? "" : ", then ", optimizer_name, learning_rate,
        first_epoch == last_epoch ? fmt::format("epoch {}", first_epoch)
                                  : fmt::format("epochs {} to {}", first_epoch, last_epoch));
  };
  const std::optional<double>& muon_learning_rate = options_.muon.learning_rate;
  append_phase(
      muon_learning_rate ? fmt::format("Muon at {:g} and Adam", *muon_learning_rate) : "Adam",
      options_.adam.learning_rate, position.epoch_count + 1, last_adam_epoch);
  append_phase("SGD", options_.sgd.learning_rate, last_adam_epoch + 1, run_length_.epoch_count);
  if (options_.schedule == LrSchedule::kCosine) {
    text += fmt::format("; cosine decay of the learning rates from {:.3g}% to {:.3g}%",
                        100 * state.decay_factor, 100 * options_.final_lr_factor);
  }
  if (run_length_.max_minutes) {
    text += fmt::format("; time limit {:g} min", *run_length_.max_minutes);
  }
  return text;
}

}  // namespace denoise::optim
