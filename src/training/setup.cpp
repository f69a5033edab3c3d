#include "training/setup.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <string>
#include <utility>

#include "io/tensor/safetensors.h"
#include "platform/host_resources.h"
#include "training/data_analysis.h"
#include "training/initialization.h"

namespace denoise::training {
namespace {

optim::Standardization create_standardization(const TrainerOptions& options,
                                              const optim::ImageStatistics& statistics) {
  return {options.model.graph,
          options.model.is_standardized ? statistics : optim::ImageStatistics{},
          options.engine.loss};
}

/// Only a branch may use data that differs from its checkpoint's.
void check_data_fingerprint(const StartPoint& start, const std::string& fingerprint) {
  if (start.progress.data_fingerprint == fingerprint) return;
  if (!start.is_branch) {
    throw InputError(
        "the data fingerprint is {}, expected {} from {}; restore the data, or set a new `output` "
        "and branch with --resume",
        fingerprint, start.progress.data_fingerprint, start.checkpoint_directory->string());
  }
  spdlog::info("The data fingerprint is {}, but {} in {}; the parent's scores are not used",
               fingerprint, start.progress.data_fingerprint, start.checkpoint_directory->string());
}

}  // namespace

StartPoint find_default_start(const ModelOptions& model, checkpoint::RunDirectory* run_directory,
                              distributed::Communicator& communicator) {
  const auto newest_checkpoint =
      run_directory != nullptr ? run_directory->recover_checkpoint() : std::nullopt;
  return broadcast_start_point(
      newest_checkpoint ? create_resume_start(*newest_checkpoint) : create_new_start(model),
      communicator);
}

bool needs_initial_score(const ModelOptions& model, const StartPoint& start) {
  const checkpoint::TrainProgress& progress = start.progress;
  if (progress.initial_score) return false;
  if (start.is_branch) return true;
  // A format 1 checkpoint has no initial score, even if it was saved before the run's first step.
  if (!progress.parent) return model.weights_path && progress.position.step_count == 0;
  return progress.position.epoch_count == progress.parent->epoch_count &&
         progress.position.batch_count == 0;
}

engine::Model create_model(const TrainerOptions& options, const StartPoint& start,
                           at::Device device) {
  // `required_bytes` is a lower bound. The memory plan is exact, but requires an allocated model.
  const Bytes required_bytes =
      2 * Bytes{sizeof(float)} * graph::count_parameters(options.model.graph);
  if (device.is_cpu()) {
    const Bytes available_bytes = platform::query_available_host_bytes();
    if (required_bytes > available_bytes) {
      throw MemoryError(
          "the network's weights and gradients require {}, but only {} is available; use fewer "
          "channels or smaller kernels",
          format_bytes(required_bytes), format_bytes(available_bytes));
    }
  }
  engine::Model model(options.model.graph, options.seed, device);
  const auto weights_path = start.checkpoint_directory
                                ? *start.checkpoint_directory / checkpoint::kModelFile
                                : options.model.weights_path;
  if (weights_path) {
    model.load_state(io::SafetensorsFile(*weights_path).read_tensors(), weights_path->string());
  }
  if (should_freeze_batch_norm(options.model, start.progress)) model.freeze_batch_norm();
  return model;
}

TrainState create_train_state(const TrainerOptions& options, const StartPoint& start,
                              const data::DataLoader& loader, engine::Model& model,
                              engine::Engine& engine, distributed::Communicator& communicator) {
  const data::DatasetMetadata& metadata = loader.get_metadata();
  communicator.check_equal_across_ranks("the data fingerprint", metadata.fingerprint);
  const bool is_resumed = start.checkpoint_directory && !start.is_branch;
  if (options.data.check_pairs && !is_resumed) {
    check_target_range(options.model.graph, loader, communicator);
  }
  checkpoint::TrainProgress progress = start.progress;
  if (start.checkpoint_directory) {
    check_data_fingerprint(start, metadata.fingerprint);
    // A branch may have fewer slices than its parent.
    progress.position.batch_count =
        std::min(progress.position.batch_count, loader.get_batches_per_epoch());
  } else {
    progress.statistics = measure_image_statistics(loader, communicator);
    if (options.model.weights_path) {
      progress.imported_checksum = checkpoint::compute_checksum(*options.model.weights_path);
      communicator.check_equal_across_ranks("the checksum of `model.weights`",
                                            progress.imported_checksum);
    } else {
      initialize_weights(model, create_standardization(options, progress.statistics),
                         progress.statistics);
    }
  }
  progress.selection_version = options.data.selection_version;
  progress.data_fingerprint = metadata.fingerprint;
  progress.value_range = data::to_string(metadata.value_range);
  if (!is_resumed || progress.domain.is_estimated) {
    progress.domain = measure_training_domain(loader);
  }

  optim::Standardization standardization = create_standardization(options, progress.statistics);
  TrainState state(model, engine, options.optimizer, std::move(standardization),
                   std::move(progress));
  if (start.checkpoint_directory) state.read_tensors(*start.checkpoint_directory);
  return state;
}

}  // namespace denoise::training
