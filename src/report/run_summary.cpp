#include "report/run_summary.h"

#include <algorithm>
#include <utility>

#include "checkpoint/manifest.h"
#include "checkpoint/run_directory.h"
#include "config/load.h"
#include "core/error.h"
#include "platform/files.h"

namespace denoise::report {

double RunSummary::compute_duration_seconds() const {
  double total_seconds = 0;
  for (const checkpoint::EpochRecord& record : history) total_seconds += record.duration_seconds;
  return total_seconds;
}

Bytes RunSummary::compute_peak_bytes() const {
  Bytes peak_bytes = 0;
  for (const checkpoint::EpochRecord& record : history) {
    peak_bytes = std::max(peak_bytes, record.peak_bytes);
  }
  return peak_bytes;
}

bool is_run_directory(const std::filesystem::path& directory) {
  return is_regular_file(directory / checkpoint::kConfigFile) &&
         is_regular_file(directory / checkpoint::kMetricsFile);
}

std::vector<checkpoint::EpochRecord> read_metrics(const std::filesystem::path& run_directory) {
  const std::filesystem::path path = run_directory / checkpoint::kMetricsFile;
  const std::string content = platform::read_file(path);
  try {
    return checkpoint::parse_metrics(content);
  } catch (const std::exception& error) {
    throw InputError("{} is corrupt: {}; repeat the training command to regenerate it",
                     path.string(), error.what());
  }
}

RunSummary read_run_summary(const std::filesystem::path& run_directory, std::string name) {
  RunSummary run{std::move(name), config::load_settings(run_directory / checkpoint::kConfigFile),
                 read_metrics(run_directory), std::nullopt};
  run.best_score = checkpoint::read_best_score(run_directory, run.history);
  run.snapshot = read_snapshot(run_directory, run.history);
  return run;
}

}  // namespace denoise::report
