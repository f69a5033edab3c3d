#include "checkpoint/run_directory.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "checkpoint/best_epoch.h"
#include "checkpoint/manifest.h"
#include "platform/files.h"

namespace denoise::checkpoint {
namespace {

namespace fs = std::filesystem;

// Existing run directories contain kConfigHeader and kCorruptPrefix, so neither may change.
constexpr std::string_view kConfigHeader = "# The effective settings of this denoise-train run.\n";
constexpr std::string_view kCorruptPrefix = "damaged-";

std::vector<fs::path> list_entries(const fs::path& directory) {
  if (!fs::is_directory(directory)) return {};
  return {fs::directory_iterator(directory), fs::directory_iterator()};
}

void rename_corrupt_checkpoint(const fs::path& checkpoint_directory) {
  fs::path destination_path = checkpoint_directory.parent_path() / kCorruptPrefix;
  destination_path += checkpoint_directory.filename();
  while (fs::exists(destination_path)) destination_path += "-again";
  fs::rename(checkpoint_directory, destination_path);
  spdlog::info("Renamed the corrupt checkpoint to {}", destination_path.string());
}

}  // namespace

fs::path create_output_directory(const fs::path& directory) {
  std::error_code error;
  fs::create_directories(directory, error);
  if (error) {
    throw InputError("cannot create {}: {}; set a different `output`", directory.string(),
                     error.message());
  }
  return directory;
}

std::optional<Score> read_best_score(const fs::path& run_directory,
                                     const std::vector<EpochRecord>& history) {
  if (const fs::path path = run_directory / kBestScoreFile; fs::is_regular_file(path)) {
    return parse_score(platform::read_file(path), path);
  }
  // Runs in format 1 have no best.json.
  CheckpointStore store(run_directory / kCheckpointsDirectory);
  if (const auto newest_checkpoint = store.open_newest_checkpoint()) {
    return store.find_best_score(newest_checkpoint->progress);
  }
  TrainProgress progress;
  progress.history = history;
  return find_best_epoch(list_candidate_scores(progress));
}

RunDirectory::RunDirectory(fs::path path, const CheckpointOptions& options, std::string config_yaml)
    : path_(std::move(path)),
      options_(options),
      config_yaml_(std::move(config_yaml)),
      lock_(create_output_directory(path_) / ".lock"),
      store_(fs::canonical(path_) / kCheckpointsDirectory),
      history_writer_(store_.get_directory() / kHistoryFile),
      metrics_writer_(path_ / kMetricsFile) {
  for (const fs::path& directory : {path_, store_.get_directory()}) {
    for (const fs::path& entry : list_entries(directory)) {
      if (platform::AtomicPath::is_temporary_path(entry)) fs::remove_all(entry);
    }
  }
}

std::optional<Checkpoint> RunDirectory::recover_checkpoint() {
  auto newest_checkpoint = store_.open_newest_checkpoint(rename_corrupt_checkpoint);
  if (newest_checkpoint) {
    newest_checkpoint->progress.best_score = saved_best_score_ =
        store_.find_best_score(newest_checkpoint->progress);
  } else {
    check_no_files_to_overwrite();
  }
  return newest_checkpoint;
}

void RunDirectory::check_no_files_to_overwrite() const {
  const bool has_corrupt_checkpoint = std::ranges::any_of(
      list_entries(store_.get_directory()),
      [](const fs::path& entry) { return entry.filename().string().starts_with(kCorruptPrefix); });
  if (has_corrupt_checkpoint) return;
  for (const char* file_name : {kConfigFile, kMetricsFile, kBestScoreFile}) {
    const fs::path file_path = path_ / file_name;
    if (!fs::exists(file_path) || fs::is_empty(file_path) ||
        platform::read_file(file_path).starts_with(kConfigHeader)) {
      continue;
    }
    throw InputError(
        "a new run would overwrite {}, and there is no checkpoint to resume from; set a different "
        "`output`",
        file_path.string());
  }
}

void RunDirectory::prune_checkpoints() {
  store_.prune_checkpoints(options_.keep_count, /*pending_count=*/0, saved_best_score_);
}

void RunDirectory::begin_run(const TrainProgress& progress) {
  fs::create_directories(store_.get_directory());
  if (!config_yaml_.empty()) {
    platform::update_file(path_ / kConfigFile, std::string(kConfigHeader) + config_yaml_);
  }
  // A branch's inherited metrics are not written before its first checkpoint, because a restart
  // would then fail check_no_files_to_overwrite().
  update_derived_files(store_.find_last_id() ? progress : TrainProgress{});
}

void RunDirectory::save_checkpoint(const std::string& settings_json, const TrainProgress& progress,
                                   const std::function<void(const fs::path&)>& write_tensors) {
  const CheckpointId id = get_checkpoint_id(progress.position);
  lock_.check_ownership();
  if (!fs::exists(store_.get_path(id))) {
    store_.prune_checkpoints(options_.keep_count, /*pending_count=*/1, saved_best_score_);
    platform::AtomicPath atomic_path(store_.get_path(id));
    const fs::path& temporary_directory = atomic_path.get_temporary_path();
    fs::create_directory(temporary_directory);
    write_tensors(temporary_directory);
    write_checkpoint_metadata(temporary_directory, settings_json, progress);
    lock_.check_ownership();
    history_writer_.write_records(
        progress.history);  // before commit(), so that no record is missing
    atomic_path.commit();
    store_.add_checkpoint(id);
  }
  saved_best_score_ = progress.best_score;
  update_derived_files(progress);
  prune_checkpoints();
}

void RunDirectory::update_derived_files(const TrainProgress& progress) {
  const auto update_pointer_file = [this](const char* file_name, std::optional<CheckpointId> id) {
    const fs::path pointer_path = store_.get_directory() / file_name;
    if (id) {
      platform::update_file(pointer_path, store_.get_path(*id).filename().string() + "\n");
    } else {
      fs::remove(pointer_path);
    }
  };
  metrics_writer_.write_records(progress.history);
  update_pointer_file("last", store_.find_last_id());
  if (const std::optional<Score>& best_score = progress.best_score) {
    update_pointer_file("best", get_checkpoint_id(*best_score));
    platform::update_file(path_ / kBestScoreFile, format_score(*best_score));
  } else {
    update_pointer_file("best", std::nullopt);
    fs::remove(path_ / kBestScoreFile);
  }
}

}  // namespace denoise::checkpoint
