#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/checkpoint_store.h"
#include "checkpoint/history.h"
#include "checkpoint/options.h"
#include "platform/file_lock.h"

namespace denoise::checkpoint {

inline constexpr const char* kConfigFile = "config.yaml";
inline constexpr const char* kBestScoreFile = "best.json";

/// Creates `directory` with its parents and returns it. Throws InputError on failure.
std::filesystem::path create_output_directory(const std::filesystem::path& directory);

/// Returns the score of the checkpoint that `checkpoints/best` names. `history` is the content of
/// the run's metrics.jsonl. Requires no checkpoint and modifies no file.
std::optional<Score> read_best_score(const std::filesystem::path& run_directory,
                                     const std::vector<EpochRecord>& history);

/// A run directory, locked for the lifetime of this object. `last`, `best`, best.json and
/// metrics.jsonl are derived from the checkpoints, and are updated whenever a run starts or saves.
/// Not thread-safe.
class RunDirectory {
 public:
  /// Creates and locks `path`, and deletes the temporary files of a killed process. Unless it is
  /// empty, `config_yaml` becomes config.yaml in begin_run().
  RunDirectory(std::filesystem::path path, const CheckpointOptions& options,
               std::string config_yaml = {});

  [[nodiscard]] const std::filesystem::path& get_path() const { return path_; }
  [[nodiscard]] const CheckpointOptions& get_options() const { return options_; }
  [[nodiscard]] const CheckpointStore& get_store() const { return store_; }

  /// Returns the newest valid checkpoint; corrupt ones are logged and renamed. Throws InputError
  /// if there is none but the directory contains files that a new run would overwrite.
  [[nodiscard]] std::optional<Checkpoint> recover_checkpoint();

  /// Deletes the checkpoints in excess of `keep_count`. Writes nothing, so it can free space on a
  /// full disk.
  void prune_checkpoints();

  /// Writes config.yaml, and updates the derived files from `progress`.
  void begin_run(const TrainProgress& progress);

  /// Atomically writes a checkpoint, unless one exists at `progress.position`. `write_tensors`
  /// writes kModelFile and kTrainingFile to the directory that it receives.
  void save_checkpoint(const std::string& settings_json, const TrainProgress& progress,
                       const std::function<void(const std::filesystem::path&)>& write_tensors);

 private:
  void update_derived_files(const TrainProgress& progress);
  void check_no_files_to_overwrite() const;

  std::filesystem::path path_;
  CheckpointOptions options_;
  std::string config_yaml_;
  platform::FileLock lock_;
  CheckpointStore store_;
  HistoryWriter history_writer_;
  HistoryWriter metrics_writer_;
  std::optional<Score> saved_best_score_;  // `progress.best_score` may not be on disk yet
};

}  // namespace denoise::checkpoint
