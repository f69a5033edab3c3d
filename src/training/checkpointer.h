#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <string>

#include "checkpoint/run_directory.h"
#include "training/options.h"
#include "training/train_state.h"

namespace denoise::training {

/// Serializes updates of a TrainState with its saves, so that a checkpoint never contains a partial
/// update. Only the training thread may commit; it may therefore read the state without locking.
class Checkpointer {
 public:
  /// The arguments must outlive this object. If `run_directory` is null, nothing is saved.
  Checkpointer(TrainState& state, const TrainerOptions& options,
               checkpoint::RunDirectory* run_directory);

  /// Runs `update` atomically with respect to saves. If it throws, later saves are rejected.
  void commit_step(const std::function<void(TrainState&)>& update);

  /// Saves the state after the last commit, unless that step already has a checkpoint. Throws
  /// DivergenceError if the loss or the weights are not finite. Thread-safe.
  void save_last_committed();

  /// Calls save_last_committed() if `interval_minutes` have elapsed since the last save or
  /// restart_interval(). Training thread only.
  void save_if_due();
  void restart_interval();

  /// Calls save_last_committed() and logs the step from which the run can resume. Thread-safe.
  void save_on_stop();

  /// Calls save_on_stop(), unless no step has been committed or a commit or save caused the
  /// failure. Logs a save error instead of throwing it. Training thread only.
  void save_on_failure();

 private:
  using Clock = std::chrono::steady_clock;

  /// The caller must hold `mutex_`.
  void write_checkpoint();

  TrainState* state_;
  const TrainerOptions* options_;
  checkpoint::RunDirectory* run_directory_;

  std::mutex mutex_;  // guards writes to `*state_`, `*run_directory_` and the following members
  Clock::time_point last_save_time_;
  bool has_incomplete_commit_ = false;
  bool has_failed_save_ = false;
};

}  // namespace denoise::training
