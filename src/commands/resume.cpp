#include "commands/resume.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <string>
#include <utility>
#include <variant>

#include "config/json_settings.h"
#include "config/keys.h"
#include "data/sources/factory.h"
#include "engine/device.h"

namespace denoise::commands {
namespace {

namespace fs = std::filesystem;

/// Null is unlimited, and so greater than every number.
bool is_increase(const config::Change& change) {
  const auto is_unlimited = [](const config::Value& value) {
    return std::holds_alternative<std::monostate>(value);
  };
  return is_unlimited(change.new_value) ||
         (!is_unlimited(change.old_value) && change.new_value > change.old_value);
}

bool is_change_allowed(const config::Change& change, bool is_branch) {
  using enum config::ChangePolicy;
  const config::ChangePolicy policy = change.key->change_policy;
  if (policy == kNewRunOnly) return false;
  return policy == kAny || is_branch || (policy == kIncreaseOnly && is_increase(change));
}

/// Compares the content of `model.weights`, so that the file may be moved.
bool has_same_imported_weights(const checkpoint::Checkpoint& saved_checkpoint,
                               const config::Settings& settings) {
  const auto& weights_path = settings.model.weights_path;
  return weights_path && fs::is_regular_file(*weights_path) &&
         checkpoint::compute_checksum(*weights_path) == saved_checkpoint.progress.imported_checksum;
}

void check_setting_changes(const checkpoint::Checkpoint& saved_checkpoint,
                           const config::Settings& saved_settings, const config::Settings& settings,
                           bool is_branch) {
  std::string error_lines;
  bool is_branch_sufficient = true;
  for (const config::Change& change : config::list_changes(saved_settings, settings)) {
    const std::string& name = change.key->name;
    if (name == "model.name") continue;  // a label; `model.layers` defines the network
    if (name == "model.input_channel_count" &&
        settings.model.graph.get_input_channel_count() ==
            saved_settings.model.graph.get_input_channel_count()) {
      continue;  // `auto` and its value
    }
    if (name == "model.weights" &&
        (is_branch || has_same_imported_weights(saved_checkpoint, settings))) {
      continue;
    }
    if (name == "model.freeze_batch_norm" && !settings.model.freeze_batch_norm) continue;  // auto
    if (is_change_allowed(change, is_branch)) continue;
    is_branch_sufficient = is_branch_sufficient && is_change_allowed(change, /*is_branch=*/true);
    if (name == "model.layers") {
      error_lines += fmt::format(
          "\n  `model.name` or `model.layers` defines a different network than the run's ({})",
          saved_settings.model.name);
    } else {
      error_lines +=
          fmt::format("\n  `{}` was {} and is now {}", name, config::format_value(change.old_value),
                      config::format_value(change.new_value));
    }
  }
  if (error_lines.empty()) return;
  const fs::path config_path = settings.output_directory / checkpoint::kConfigFile;
  throw InputError(
      "{} was trained with different settings:{}\nRestore them{}, or set a new `output`{}",
      saved_checkpoint.directory.string(), error_lines,
      is_branch ? "" : fmt::format(" (with --config {})", config_path.string()),
      is_branch_sufficient ? " and branch from this checkpoint with --resume"
                           : " for a new run, without --resume; `model.weights` can initialize "
                             "it from this checkpoint's model.safetensors");
}

/// Whether `resume_path` names `newest_checkpoint` or the checkpoint that its run branched from.
bool is_same_run(const fs::path& resume_path, const checkpoint::Checkpoint& newest_checkpoint) {
  const auto& parent = newest_checkpoint.progress.parent;
  const fs::path canonical_path = fs::weakly_canonical(fs::absolute(resume_path));
  // Paths are compared first, because the parent may have trained further or been deleted.
  if (parent && (canonical_path == parent->directory ||
                 canonical_path / "" == parent->directory.parent_path().parent_path() / "")) {
    return true;
  }
  const fs::path source_directory =
      checkpoint::find_checkpoint(resume_path, checkpoint::CheckpointSelection::kLast).directory;
  return source_directory == newest_checkpoint.directory ||
         (parent && checkpoint::compute_checksum(source_directory / checkpoint::kModelFile) ==
                        parent->weights_checksum);
}

/// Whether `settings` selects the slices that `parent` was trained on, at any path and any dose.
bool has_parent_slices(const checkpoint::Checkpoint& parent,
                       const config::Settings& parent_settings, const config::Settings& settings,
                       const distributed::Communicator& communicator) {
  spdlog::info("Comparing the data with the parent's, using the parent's split");
  data::DataOptions data_options = settings.data;
  data_options.selection_version = parent_settings.data.selection_version;
  data_options.noise_mode = parent_settings.data.noise_mode;
  data_options.photon_count = parent_settings.data.photon_count;
  try {
    const auto source = data::open_data_source(
        data_options, {.fbp = settings.fbp,
                       .gpu_index = engine::select_gpu_index(settings.engine.device, communicator),
                       .seed = settings.seed});
    return source->get_metadata().fingerprint == parent.progress.data_fingerprint;
  } catch (const InputError&) {
    return false;  // the parent's data is valid under the parent's selection rules
  }
}

/// Resolves `model.freeze_batch_norm: auto` to the value in `saved_settings`.
ResolvedStart inherit_settings(config::Settings settings, const config::Settings& saved_settings,
                               training::StartPoint start_point) {
  settings.model.freeze_batch_norm =
      settings.model.freeze_batch_norm.value_or(saved_settings.model.is_batch_norm_frozen());
  return {std::move(settings), std::move(start_point)};
}

ResolvedStart resolve_branch(const config::Settings& settings, const checkpoint::Checkpoint& parent,
                             const distributed::Communicator& communicator) {
  const config::Settings parent_settings = config::load_checkpoint_settings(parent);
  check_setting_changes(parent, parent_settings, settings, /*is_branch=*/true);
  spdlog::info("Branching from {}", parent.directory.string());
  training::StartPoint start_point = training::create_branch_start(parent);
  checkpoint::TrainProgress& progress = start_point.progress;
  // On the same slices, a new split would validate on slices that the parent has trained on.
  if (progress.selection_version != settings.data.selection_version &&
      !has_parent_slices(parent, parent_settings, settings, communicator)) {
    progress.selection_version = settings.data.selection_version;
  }
  const auto is_optimizer_change = [](const config::Change& change) {
    return change.key->name.starts_with("optimizer.");
  };
  if (std::ranges::any_of(config::list_changes(parent_settings, settings), is_optimizer_change)) {
    progress.scheduler_state = {
        .startup_step_offset = progress.scheduler_state.startup_step_offset,
        .has_untrained_statistics = progress.scheduler_state.has_untrained_statistics};
  }
  return inherit_settings(settings, parent_settings, std::move(start_point));
}

ResolvedStart resolve_root_start(const config::Settings& settings,
                                 checkpoint::RunDirectory& run_directory,
                                 const fs::path& resume_path,
                                 const distributed::Communicator& communicator) {
  std::optional<checkpoint::Checkpoint> newest_checkpoint = run_directory.recover_checkpoint();
  if (!newest_checkpoint && resume_path.empty())
    return {settings, training::create_new_start(settings.model)};
  if (!newest_checkpoint) {
    return resolve_branch(
        settings, checkpoint::find_checkpoint(resume_path, checkpoint::CheckpointSelection::kLast),
        communicator);
  }
  if (!resume_path.empty() && !is_same_run(resume_path, *newest_checkpoint)) {
    throw InputError(
        "{} contains a run at {}, and a run is never overwritten; set a new `output` to branch "
        "from {}, or omit --resume to resume the existing run",
        run_directory.get_path().string(), newest_checkpoint->directory.filename().string(),
        resume_path.string());
  }
  const config::Settings saved_settings = config::load_checkpoint_settings(*newest_checkpoint);
  check_setting_changes(*newest_checkpoint, saved_settings, settings, /*is_branch=*/false);
  spdlog::info("Resuming from {}", newest_checkpoint->directory.string());
  return inherit_settings(settings, saved_settings,
                          training::create_resume_start(std::move(*newest_checkpoint)));
}

/// Throws InputError on a rank whose settings would train a different model than the root rank's.
void check_settings_across_ranks(const config::Settings& settings,
                                 distributed::Communicator& communicator) {
  for (const config::Key& key : config::get_keys()) {
    const bool may_differ = key.change_policy == config::ChangePolicy::kAny &&
                            key.name != "output" && key.name != "train.patience";
    if (may_differ) continue;
    communicator.check_equal_across_ranks("`" + key.name + "`",
                                          config::format_value(key.get_value(settings)));
  }
}

}  // namespace

ResolvedStart resolve_start(const config::Settings& settings,
                            checkpoint::RunDirectory* run_directory, const fs::path& resume_path,
                            distributed::Communicator& communicator) {
  ResolvedStart start = run_directory != nullptr ? resolve_root_start(settings, *run_directory,
                                                                      resume_path, communicator)
                                                 : ResolvedStart{settings, {}};
  check_settings_across_ranks(settings, communicator);
  start.start_point = training::broadcast_start_point(start.start_point, communicator);
  const checkpoint::TrainProgress& progress = start.start_point.progress;
  const bool is_frozen = training::should_freeze_batch_norm(start.settings.model, progress);
  start.settings.model.freeze_batch_norm = communicator.broadcast(is_frozen ? 1.0 : 0.0) != 0;
  start.settings.data.selection_version = progress.selection_version;
  return start;
}

}  // namespace denoise::commands
