#include "commands/report.h"

#include <algorithm>

#include "commands/sweep_directory.h"
#include "core/error.h"
#include "report/page.h"

namespace denoise::commands {
namespace {

namespace fs = std::filesystem;

/// Canonical paths without duplicates, in the order of the arguments.
struct ReportInputs {
  std::vector<fs::path> run_directories;
  std::vector<fs::path> sweep_directories;
};

void append_unique_path(std::vector<fs::path>& paths, const fs::path& path) {
  if (std::ranges::count(paths, path) == 0) paths.push_back(path);
}

void add_report_input(ReportInputs& inputs, const fs::path& path) {
  if (!fs::is_directory(path)) {
    throw InputError("{} is not a directory, expected a run or sweep directory", path.string());
  }
  const fs::path directory = fs::canonical(path);
  if (report::is_run_directory(directory)) {
    append_unique_path(inputs.run_directories, directory);
    return;
  }
  const auto sweep_directory = find_sweep_directory(directory);
  if (!sweep_directory) {
    throw InputError(
        "{} contains neither a run (config.yaml and metrics.jsonl) nor a sweep (sweep.csv); pass "
        "the run directories, as in runs/*",
        path.string());
  }
  append_unique_path(inputs.sweep_directories, *sweep_directory);
  for (const report::SweepRow& row : read_sweep_rows(*sweep_directory)) {
    const fs::path run_directory = get_trial_run_directory(*sweep_directory, row.batch_size);
    if (row.val_psnr && report::is_run_directory(run_directory)) {
      append_unique_path(inputs.run_directories, run_directory);
    }
  }
}

/// Returns the deepest proper ancestor of all `directories`. Paths relative to it are unique names.
fs::path find_common_ancestor(const std::vector<fs::path>& directories) {
  fs::path ancestor = directories.empty() ? "" : directories.front().parent_path();
  for (const fs::path& directory : directories) {
    const fs::path parent = directory.parent_path();
    while (std::ranges::mismatch(ancestor, parent).in1 != ancestor.end()) {
      ancestor = ancestor.parent_path();
    }
  }
  return ancestor;
}

}  // namespace

fs::path write_report(const std::vector<fs::path>& directories, fs::path output_path) {
  ReportInputs inputs;
  for (const fs::path& directory : directories) add_report_input(inputs, directory);

  std::vector<report::RunSummary> runs;
  runs.reserve(inputs.run_directories.size());
  const fs::path run_root = find_common_ancestor(inputs.run_directories);
  for (const fs::path& directory : inputs.run_directories) {
    runs.push_back(report::read_run_summary(directory, directory.lexically_relative(run_root)));
  }
  std::vector<report::SweepSummary> sweeps;
  sweeps.reserve(inputs.sweep_directories.size());
  // Sweep directories are all named "sweep", so their names include the parent directory.
  const fs::path sweep_root = find_common_ancestor(inputs.sweep_directories).parent_path();
  for (const fs::path& directory : inputs.sweep_directories) {
    sweeps.push_back({directory.lexically_relative(sweep_root), read_sweep_rows(directory)});
  }

  if (output_path.empty()) {
    const fs::path& first_directory =
        sweeps.empty() ? inputs.run_directories.front() : inputs.sweep_directories.front();
    output_path = directories.size() > 1 ? "comparison.html" : first_directory / report::kPageFile;
  }
  if (!fs::is_directory(fs::absolute(output_path).parent_path())) {
    throw InputError("--output {}: the directory {} does not exist", output_path.string(),
                     output_path.parent_path().string());
  }
  report::write_page(output_path, runs, sweeps);
  return output_path;
}

}  // namespace denoise::commands
