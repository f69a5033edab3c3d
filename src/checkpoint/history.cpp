#include "checkpoint/history.h"

#include <spdlog/spdlog.h>

#include <fstream>
#include <string>

#include "checkpoint/manifest.h"
#include "platform/files.h"

namespace denoise::checkpoint {
namespace {

namespace fs = std::filesystem;

/// Returns the valid records up to `last_epoch`. A power failure can leave a partial line.
std::vector<EpochRecord> read_records(const fs::path& path, int last_epoch) {
  std::vector<EpochRecord> records;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    try {
      const EpochRecord record = parse_metrics(line).at(0);
      const int previous_epoch = records.empty() ? 0 : records.back().epoch;
      if (record.epoch > previous_epoch && record.epoch <= last_epoch) records.push_back(record);
    } catch (const std::exception& error) {
      spdlog::debug("{}: skipping an invalid line: {}", path.string(), error.what());
    }
  }
  return records;
}

}  // namespace

void HistoryWriter::write_records(std::span<const EpochRecord> history) {
  std::error_code error;
  if (fs::file_size(path_, error) != file_bytes_ || error) {
    platform::update_file(path_, format_metrics(history));
  } else if (history.size() > record_count_) {
    platform::append_to_file(path_, format_metrics(history.subspan(record_count_)));
  }
  record_count_ = history.size();
  file_bytes_ = fs::file_size(path_);
}

std::vector<EpochRecord> load_history(const fs::path& checkpoint_directory,
                                      std::vector<EpochRecord> manifest_records) {
  std::vector<EpochRecord> history = std::move(manifest_records);
  const fs::path store_directory = checkpoint_directory.parent_path();
  for (const fs::path& path :
       {store_directory / kHistoryFile, store_directory.parent_path() / kMetricsFile}) {
    if (history.empty() || std::ssize(history) == history.back().epoch) break;
    std::vector<EpochRecord> records = read_records(path, history.back().epoch);
    // A record includes its loss and its duration, so another run's file does not match.
    if (records.size() > history.size() &&
        format_metrics({&records.back(), 1}) == format_metrics({&history.back(), 1})) {
      history = std::move(records);
    }
  }
  return history;
}

}  // namespace denoise::checkpoint
