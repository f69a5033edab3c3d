#include "commands/sweep_inputs.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <filesystem>

#include "checkpoint/checkpoint.h"
#include "checkpoint/checkpoint_store.h"
#include "commands/plan.h"
#include "commands/sweep_directory.h"
#include "config/json_settings.h"
#include "config/load.h"
#include "core/error.h"
#include "data/loader/data_loader.h"
#include "data/sources/factory.h"

namespace denoise::commands {
namespace {

namespace fs = std::filesystem;

/// Suppresses log messages below errors during its lifetime.
class LogSuppressor {
 public:
  LogSuppressor() { spdlog::set_level(spdlog::level::err); }
  LogSuppressor(const LogSuppressor&) = delete;
  LogSuppressor& operator=(const LogSuppressor&) = delete;
  ~LogSuppressor() { spdlog::set_level(previous_level_); }

 private:
  spdlog::level::level_enum previous_level_ = spdlog::get_level();
};

/// Opens the data without a GPU context or a cache; the trials' subprocesses create those.
data::DataLoader open_loader_on_host(const config::Settings& settings) {
  data::DataOptions data_options = settings.data;
  data_options.validate_paths();
  data_options.cache_directory.reset();
  data_options.staging_directory.reset();
  data_options.check_pairs = false;
  // Suppress the log, which would describe these overrides instead of the trials' settings.
  const LogSuppressor log_suppressor;
  return {data::open_data_source(data_options, {.fbp = settings.fbp, .seed = settings.seed}),
          data_options,
          {.batch_size = settings.train.batch_size, .seed = settings.seed}};
}

bool affects_training(const config::Change& change) {
  return change.key->change_policy != config::ChangePolicy::kAny ||
         change.key->name == "train.patience";
}

}  // namespace

SweepInputs inspect_sweep_inputs(const config::Settings& settings, bool has_training) {
  SweepInputs inputs;
  const int patch_size = settings.data.patch_size;
  inputs.bench_settings =
      patch_size > 0 ? config::BenchSettings{patch_size, std::nullopt} : settings.bench;
  const bool needs_data_extent =
      patch_size == 0 && settings.bench.get_extent() == config::BenchSettings{}.get_extent();
  if (has_training || (has_data_source(settings) && needs_data_extent)) {
    const data::DataLoader loader = open_loader_on_host(settings);
    inputs.data_fingerprint = loader.get_metadata().fingerprint;
    const Extent extent = loader.get_training_extent();
    if (needs_data_extent && extent != inputs.bench_settings.get_extent()) {
      inputs.bench_settings = {extent.height, extent.width};
    }
  }
  // The trial's subprocess reports a missing `model.weights` file.
  const auto& weights_path = settings.model.weights_path;
  if (weights_path && fs::is_regular_file(*weights_path)) {
    inputs.weights_checksum = checkpoint::compute_checksum(*weights_path);
  }
  return inputs;
}

std::vector<config::Change> list_effective_changes(config::Settings old_settings,
                                                   config::Settings new_settings) {
  for (training::ModelOptions* model : {&old_settings.model, &new_settings.model}) {
    model->freeze_batch_norm = model->is_batch_norm_frozen();
  }
  return config::list_changes(old_settings, new_settings);
}

bool is_run_reusable(const config::Settings& settings, const SweepInputs& inputs) {
  const auto matches_trial = [&](const checkpoint::Checkpoint& candidate_checkpoint) {
    const checkpoint::TrainProgress& progress = candidate_checkpoint.progress;
    config::Settings expected_settings = settings;
    // `auto` resolves to false for imported weights without trained BatchNorm statistics.
    if (progress.scheduler_state.has_untrained_statistics && !settings.model.freeze_batch_norm) {
      expected_settings.model.freeze_batch_norm = false;
    }
    return progress.data_fingerprint == inputs.data_fingerprint &&
           progress.imported_checksum == inputs.weights_checksum &&
           std::ranges::none_of(
               list_effective_changes(config::load_checkpoint_settings(candidate_checkpoint),
                                      expected_settings),
               affects_training);
  };
  try {
    const checkpoint::Checkpoint last_checkpoint = checkpoint::find_checkpoint(
        settings.output_directory, checkpoint::CheckpointSelection::kLast);
    // Only the early checkpoints of an extended run record its original `train.epochs`.
    fs::path first_checkpoint_directory = last_checkpoint.directory;
    for (const fs::path& entry : fs::directory_iterator(last_checkpoint.directory.parent_path())) {
      if (entry.filename().string().starts_with("epoch-")) {
        first_checkpoint_directory = std::min(first_checkpoint_directory, entry);
      }
    }
    const checkpoint::Checkpoint first_checkpoint =
        checkpoint::open_checkpoint(first_checkpoint_directory);
    if (!matches_trial(last_checkpoint) || !matches_trial(first_checkpoint)) return false;
    // `checkpoint.keep` deletes those checkpoints, so the trial also records its initial settings.
    const fs::path initial_config_path =
        settings.output_directory.parent_path() / kInitialConfigFile;
    if (!fs::exists(initial_config_path))
      return first_checkpoint.progress.position.epoch_count <= 1;
    return std::ranges::none_of(
        list_effective_changes(config::load_settings(initial_config_path), settings),
        affects_training);
  } catch (const InputError&) {
    return false;  // no valid checkpoint
  }
}

}  // namespace denoise::commands
