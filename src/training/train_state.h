#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <optional>

#include "checkpoint/train_progress.h"
#include "engine/engine.h"
#include "optim/optimizer.h"

namespace denoise::training {

/// All state that a checkpoint stores. Between calls it describes the last applied step, even while
/// the engine computes the next one. Not thread-safe; Checkpointer serializes updates and saves.
class TrainState {
 public:
  /// Starts from the current parameters of `model`. `model` and `engine` must outlive this object.
  TrainState(engine::Model& model, engine::Engine& engine, const optim::OptimizerOptions& options,
             optim::Standardization standardization, checkpoint::TrainProgress progress = {});

  [[nodiscard]] const checkpoint::TrainProgress& get_progress() const { return progress_; }
  [[nodiscard]] checkpoint::TrainProgress& get_progress() { return progress_; }

  /// Applies the gradients that the engine has just computed on `sample_count` samples, summed over
  /// all ranks, and advances the position by one step.
  void apply_step(const engine::StepResult& step_result, int sample_count,
                  const optim::StepHyperparameters& hyperparameters);

  /// The mean loss since reset_loss(); empty if no step has contributed. Synchronizes the device.
  [[nodiscard]] std::optional<double> read_mean_loss() const;

  /// Whether all parameters and buffers are finite. Synchronizes the device.
  [[nodiscard]] bool has_finite_weights() const;

  void reset_loss() { loss_accumulator_.zero_(); }

  /// Writes kModelFile and kTrainingFile into `checkpoint_directory`.
  void write_tensors(const std::filesystem::path& checkpoint_directory) const;

  /// Restores all tensors except the model's, which must have been loaded before construction.
  void read_tensors(const std::filesystem::path& checkpoint_directory);

 private:
  void rescale_statistics_update(double startup_momentum);
  void snapshot_buffers();
  [[nodiscard]] engine::NamedTensors get_optimizer_and_loss_tensors() const;

  engine::Model* model_;
  engine::Engine* engine_;
  optim::Optimizer optimizer_;
  checkpoint::TrainProgress progress_;
  at::Tensor loss_accumulator_;  // fp64 [2]: the sum of per-sample losses, and the sample count

  // Copies of the model's buffers and the engine's state after the last applied step. The engine
  // modifies both while it computes the next step.
  engine::NamedTensors buffer_snapshot_;
  engine::NamedTensors engine_state_snapshot_;
};

}  // namespace denoise::training
