#include "commands/sweep_directory.h"

#include <spdlog/fmt/fmt.h>

#include <charconv>
#include <fstream>
#include <string>

#include "platform/files.h"

namespace denoise::commands {

namespace fs = std::filesystem;

fs::path get_trial_directory(const fs::path& sweep_directory, int batch_size) {
  return sweep_directory / fmt::format("batch-{}", batch_size);
}

fs::path get_trial_run_directory(const fs::path& sweep_directory, int batch_size) {
  return get_trial_directory(sweep_directory, batch_size) / "run";
}

std::optional<fs::path> find_sweep_directory(const fs::path& directory) {
  for (const fs::path& candidate : {directory, directory / kSweepDirectory}) {
    if (fs::exists(candidate / kSweepTableFile)) return candidate;
  }
  return std::nullopt;
}

std::optional<report::SweepRow> read_trial_result(const fs::path& trial_directory) {
  const fs::path path = trial_directory / kTrialResultFile;
  if (!fs::exists(path)) return std::nullopt;
  return report::parse_sweep_row(platform::read_file(path));
}

std::vector<report::SweepRow> read_sweep_rows(const fs::path& sweep_directory) {
  // The directory may also contain trials with other settings, which the table omits.
  std::ifstream table(sweep_directory / kSweepTableFile);
  std::vector<report::SweepRow> rows;
  for (std::string line; std::getline(table, line);) {
    int batch_size = 0;  // remains 0 for the header row, which matches no trial
    std::from_chars(line.data(), line.data() + line.size(), batch_size);
    if (auto row = read_trial_result(get_trial_directory(sweep_directory, batch_size))) {
      rows.push_back(std::move(*row));
    }
  }
  return rows;
}

}  // namespace denoise::commands
