#pragma once

#include "checkpoint/run_directory.h"
#include "data/loader/data_loader.h"
#include "distributed/communicator.h"
#include "engine/engine.h"
#include "training/start_point.h"
#include "training/train_state.h"

// The steps of Trainer's constructor, in order.
namespace denoise::training {

/// Resumes from the newest checkpoint in the root rank's `run_directory`, which may be null, or
/// else starts a new run. Collective.
StartPoint find_default_start(const ModelOptions& model, checkpoint::RunDirectory* run_directory,
                              distributed::Communicator& communicator);

/// Whether the run starts from trained weights that have no score on its validation data.
bool needs_initial_score(const ModelOptions& model, const StartPoint& start);

/// Loads the checkpoint's weights, or else `model.weights_path`, or else initializes as PyTorch
/// does. Throws MemoryError if the parameters do not fit in host memory.
engine::Model create_model(const TrainerOptions& options, const StartPoint& start,
                           at::Device device);

/// Restores the state of `start`. For a new run, measures the data and adapts the initial weights
/// of `model` to it. Throws InputError if a resumed run has different data. Collective.
TrainState create_train_state(const TrainerOptions& options, const StartPoint& start,
                              const data::DataLoader& loader, engine::Model& model,
                              engine::Engine& engine, distributed::Communicator& communicator);

}  // namespace denoise::training
