#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "graph/ops/batch_norm.h"
#include "optim/options.h"

namespace denoise::optim {

enum class OptimizerType : uint8_t { kAdam, kSgd };

/// Returns "adam" or "sgd".
const char* to_string(OptimizerType type);

/// The completed work of a run.
struct TrainPosition {
  int epoch_count = 0;
  int64_t batch_count = 0;     // within the current epoch
  int64_t step_count = 0;      // over all epochs
  double elapsed_seconds = 0;  // training time, summed over restarts
};

struct StepHyperparameters {
  OptimizerType optimizer = OptimizerType::kAdam;
  double learning_rate = 0;
  double muon_learning_rate = 0;  // used only with kAdam
  double batch_norm_momentum =
      graph::ops::BatchNorm::kDefaultMomentum;  // weight of the batch statistics
};

/// The minimum warmup and the increased BatchNorm momentum both end within this many steps.
inline constexpr int64_t kStartupStepCount = 40;

/// The persistent state of LrScheduler. `warmup_factor`, `decay_factor` and `has_switched_to_sgd`
/// are monotonic, so extending a run neither raises the learning rate nor returns to Adam.
struct SchedulerState {
  double warmup_factor = 0;  // increases to 1
  double decay_factor = 1;   // decreases to `final_lr_factor`
  bool has_switched_to_sgd = false;

  /// Added to the step count for the minimum warmup and the BatchNorm momentum. kStartupStepCount
  /// disables the minimum warmup and the increased momentum.
  int64_t startup_step_offset = 0;

  /// The imported weights had default BatchNorm statistics, which are updated as in a new network.
  bool has_untrained_statistics = false;
};

struct RunLength {
  int epoch_count = 0;
  int64_t batches_per_epoch = 0;
  std::optional<double> max_minutes{};  // empty: no time limit
};

/// Selects the optimizer and the learning rate of each step. One cosine decay spans Adam and SGD,
/// so SGD's learning rate is high after an early switch and low after a late one. Immutable.
class LrScheduler {
 public:
  /// `is_pretrained`: the run started from imported weights.
  LrScheduler(const OptimizerOptions& options, const RunLength& run_length, bool is_pretrained);

  /// Returns the hyperparameters of the step that starts at `position`, and updates `state`.
  StepHyperparameters advance_state(const TrainPosition& position, SchedulerState& state) const;

  /// Whether the epoch's last batch is complete or the time limit is reached.
  [[nodiscard]] bool is_epoch_complete(const TrainPosition& position) const;
  [[nodiscard]] bool is_run_complete(const TrainPosition& position) const;

  /// Returns one log line that describes the schedule after `position`.
  [[nodiscard]] std::string format_remaining_schedule(const TrainPosition& position,
                                                      const SchedulerState& state) const;

 private:
  [[nodiscard]] double compute_time_fraction(const TrainPosition& position) const;
  [[nodiscard]] double compute_warmup_limit(int64_t step_number) const;

  OptimizerOptions options_;
  RunLength run_length_;
  bool is_pretrained_;
  int adam_epoch_count_;
};

}  // namespace denoise::optim
