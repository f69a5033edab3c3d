#pragma once

#include <filesystem>
#include <optional>

#include "checkpoint/checkpoint.h"
#include "distributed/communicator.h"
#include "training/options.h"

namespace denoise::training {

/// The state from which a Trainer starts.
struct StartPoint {
  std::optional<std::filesystem::path> checkpoint_directory;  // empty for a new run
  checkpoint::TrainProgress progress;
  bool is_branch = false;  // the checkpoint belongs to another run
};

/// Starts a new run. Reads `model.weights_path`, if set, to detect untrained BatchNorm statistics.
StartPoint create_new_start(const ModelOptions& model);

/// Continues the run that wrote `checkpoint`.
StartPoint create_resume_start(checkpoint::Checkpoint checkpoint);

/// Starts a new run from the weights, optimizer state and history of `parent`.
StartPoint create_branch_start(checkpoint::Checkpoint parent);

/// Whether a run with this `progress` freezes the BatchNorm running statistics.
bool should_freeze_batch_norm(const ModelOptions& model, const checkpoint::TrainProgress& progress);

/// Returns the root rank's `start`. Collective. Other ranks receive only the latest epoch record.
StartPoint broadcast_start_point(const StartPoint& start, distributed::Communicator& communicator);

}  // namespace denoise::training
