#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/train_progress.h"
#include "config/settings.h"
#include "report/snapshot.h"

namespace denoise::report {

/// The data from which the report of a run is rendered.
struct RunSummary {
  std::string name;
  config::Settings settings;
  std::vector<checkpoint::EpochRecord> history;  // may lack the first epochs
  std::optional<Snapshot> snapshot;
  std::optional<checkpoint::Score> best_score{};  // the score of checkpoints/best

  /// Returns the number of completed epochs.
  [[nodiscard]] int get_epoch_count() const { return history.empty() ? 0 : history.back().epoch; }

  /// Returns the total duration of the epochs in `history`.
  [[nodiscard]] double compute_duration_seconds() const;

  /// Returns the maximum `peak_bytes` over all epochs, because resuming a run resets the measured
  /// peak.
  [[nodiscard]] Bytes compute_peak_bytes() const;
};

bool is_run_directory(const std::filesystem::path& directory);

/// Parses a run's metrics.jsonl. Throws InputError if it is missing or corrupt.
std::vector<checkpoint::EpochRecord> read_metrics(const std::filesystem::path& run_directory);

/// Reads the summary of `run_directory`. Requires no checkpoint and modifies no file, so the run
/// may be active. Throws InputError for a corrupt file.
RunSummary read_run_summary(const std::filesystem::path& run_directory, std::string name);

}  // namespace denoise::report
