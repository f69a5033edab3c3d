#include "training/start_point.h"

#include <algorithm>
#include <string>
#include <utility>

#include "checkpoint/manifest.h"
#include "io/tensor/safetensors.h"

namespace denoise::training {
namespace {

/// Whether any BatchNorm running statistics differ from PyTorch's initial mean 0 and variance 1.
bool has_trained_statistics(const std::filesystem::path& weights_path) {
  const auto tensors = io::SafetensorsFile(weights_path).read_tensors();
  return std::ranges::any_of(tensors, [](const auto& entry) {
    const auto& [name, tensor] = entry;
    const bool is_variance = name.ends_with(".running_var");
    return (is_variance || name.ends_with(".running_mean")) &&
           tensor.ne(is_variance ? 1 : 0).any().template item<bool>();
  });
}

}  // namespace

StartPoint create_new_start(const ModelOptions& model) {
  StartPoint start;
  start.progress.scheduler_state.has_untrained_statistics =
      !model.freeze_batch_norm && model.weights_path &&
      !has_trained_statistics(*model.weights_path);
  return start;
}

StartPoint create_resume_start(checkpoint::Checkpoint checkpoint) {
  return {.checkpoint_directory = std::move(checkpoint.directory),
          .progress = std::move(checkpoint.progress)};
}

StartPoint create_branch_start(checkpoint::Checkpoint parent) {
  checkpoint::TrainProgress& progress = parent.progress;
  progress.parent = {parent.directory,
                     checkpoint::compute_checksum(parent.directory / checkpoint::kModelFile),
                     progress.position.epoch_count};
  progress.imported_checksum.clear();
  progress.initial_score.reset();
  progress.best_score.reset();
  return {.checkpoint_directory = std::move(parent.directory),
          .progress = std::move(progress),
          .is_branch = true};
}

bool should_freeze_batch_norm(const ModelOptions& model,
                              const checkpoint::TrainProgress& progress) {
  // Freezing untrained statistics would disable normalization.
  return model.freeze_batch_norm.value_or(model.weights_path &&
                                          !progress.scheduler_state.has_untrained_statistics);
}

StartPoint broadcast_start_point(const StartPoint& start, distributed::Communicator& communicator) {
  if (communicator.get_rank_count() == 1) return start;
  const std::string checkpoint_directory =
      communicator.broadcast(start.checkpoint_directory.value_or("").string());
  // A branch's progress differs from its parent's manifest, so it cannot be read from disk.
  const std::string manifest =
      communicator.broadcast(checkpoint::format_manifest("{}", start.progress));
  const bool is_branch = communicator.broadcast(start.is_branch ? 1.0 : 0.0) != 0;
  if (communicator.is_root_rank()) return start;
  StartPoint root_start =
      create_resume_start(checkpoint::parse_manifest(manifest, checkpoint_directory));
  if (checkpoint_directory.empty()) root_start.checkpoint_directory.reset();
  root_start.is_branch = is_branch;
  return root_start;
}

}  // namespace denoise::training
