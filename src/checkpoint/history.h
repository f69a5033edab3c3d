#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "checkpoint/train_progress.h"

// The epoch records of a run on disk. A checkpoint stores only the latest record, so that disk
// usage is linear in the number of epochs.
namespace denoise::checkpoint {

inline constexpr const char* kHistoryFile = "history.jsonl";  // in the checkpoints directory
inline constexpr const char* kMetricsFile = "metrics.jsonl";  // its copy in the run directory

/// Synchronizes a JSON Lines file with an append-only history. Not thread-safe.
class HistoryWriter {
 public:
  explicit HistoryWriter(std::filesystem::path path) : path_(std::move(path)) {}

  /// Appends the new records. The first call replaces the file, as does a call after a failed
  /// write or an external change of the file size.
  void write_records(std::span<const EpochRecord> history);

 private:
  std::filesystem::path path_;
  size_t record_count_ = 0;
  std::optional<uintmax_t> file_bytes_;
};

/// Extends `manifest_records` with the earlier records of the run that contains
/// `checkpoint_directory`. Returns `manifest_records` unchanged if the checkpoint was copied out of
/// its run directory.
std::vector<EpochRecord> load_history(const std::filesystem::path& checkpoint_directory,
                                      std::vector<EpochRecord> manifest_records);

}  // namespace denoise::checkpoint
