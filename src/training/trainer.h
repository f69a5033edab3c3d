#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "checkpoint/run_directory.h"
#include "data/loader/data_loader.h"
#include "data/sources/data_source.h"
#include "distributed/communicator.h"
#include "engine/engine.h"
#include "evaluation/scores.h"
#include "training/checkpointer.h"
#include "training/listener.h"
#include "training/options.h"
#include "training/start_point.h"
#include "training/train_state.h"

namespace denoise::training {

/// Trains one model. Trainers have no common state, so several can run on separate threads. With
/// multiple ranks, each rank has one Trainer and makes the same calls. Not thread-safe, except for
/// the methods of get_checkpointer() that are marked so.
class Trainer {
 public:
  /// Plans the memory and loads the initial state. `communicator` and `run_directory`
  /// must outlive the Trainer. `run_directory` is null on all ranks except the root rank; if it is
  /// null there too, no checkpoint is saved.
  ///
  /// If `start` is empty, resumes from the newest checkpoint in `run_directory`, or else starts a
  /// new run. The checkpoint's tensor shapes and data fingerprint are checked; `options` are not
  /// compared with those that wrote it.
  Trainer(const TrainerOptions& options, std::shared_ptr<const data::DataSource> source,
          at::Device device, distributed::Communicator& communicator,
          std::stop_token stop_token = {}, checkpoint::RunDirectory* run_directory = nullptr,
          const std::optional<StartPoint>& start = std::nullopt);

  /// Trains the remaining epochs. On a stop request, saves the last completed step and throws
  /// Cancelled. On any other error except DivergenceError, also saves before it rethrows.
  void run_training(const std::vector<Listener*>& listeners = {});

  /// Scores and saves imported weights or a branch's starting checkpoint, as a candidate for the
  /// best checkpoint. Idempotent; run_training() calls it first.
  void score_initial_weights(const std::vector<Listener*>& listeners = {});

  /// Scores the current weights on the validation split.
  evaluation::ValidationResult run_validation(const std::vector<Listener*>& listeners = {});

  [[nodiscard]] const checkpoint::TrainProgress& get_progress() const {
    return state_.get_progress();
  }
  [[nodiscard]] const engine::Model& get_model() const { return model_; }
  [[nodiscard]] const planner::MemoryPlan& get_memory_plan() const { return engine_.get_plan(); }
  [[nodiscard]] int64_t get_samples_per_epoch() const { return loader_.get_samples_per_epoch(); }
  [[nodiscard]] Checkpointer& get_checkpointer() { return checkpointer_; }

 private:
  using Clock = std::chrono::steady_clock;

  Trainer(const StartPoint& start, TrainerOptions options,
          std::shared_ptr<const data::DataSource> source, at::Device device,
          distributed::Communicator& communicator, std::stop_token stop_token,
          checkpoint::RunDirectory* run_directory);

  void train_epoch(const std::vector<Listener*>& listeners);
  void report_step(const std::vector<Listener*>& listeners);
  void hash_training_targets();
  void commit_epoch(const evaluation::ValidationResult& validation);
  void accumulate_elapsed_time(checkpoint::TrainProgress& progress);
  void synchronize_elapsed_time();

  [[nodiscard]] int get_best_epoch() const;
  [[nodiscard]] bool should_stop_early() const;
  [[nodiscard]] bool is_finished() const;

  TrainerOptions options_;
  distributed::Communicator* communicator_;
  std::stop_token stop_token_;
  bool has_run_directory_;
  bool needs_initial_score_;
  data::DataLoader loader_;
  optim::LrScheduler scheduler_;
  engine::Model model_;
  engine::Engine engine_;
  TrainState state_;  // modified only through `checkpointer_`
  Checkpointer checkpointer_;

  Clock::time_point last_accumulation_time_;
  Clock::time_point last_loss_read_time_;
  double mean_loss_ = 0;
  bool has_logged_identical_pairs_ = false;
  std::optional<distributed::TrafficStatistics> traffic_before_first_step_;
};

}  // namespace denoise::training
