#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "report/sweep_report.h"

// The layout of a sweep directory, as docs/sweeps.md specifies it. No function modifies a file.
namespace denoise::commands {

inline constexpr const char* kSweepDirectory = "sweep";  // within the output directory
inline constexpr const char* kSweepTableFile = "sweep.csv";
inline constexpr const char* kTrialResultFile = "result.json";
/// The settings with which a trial's run was started.
inline constexpr const char* kInitialConfigFile = "initial-config.yaml";

std::filesystem::path get_trial_directory(const std::filesystem::path& sweep_directory,
                                          int batch_size);

/// Returns the output directory of a trial's training run.
std::filesystem::path get_trial_run_directory(const std::filesystem::path& sweep_directory,
                                              int batch_size);

/// Returns `directory` or its subdirectory kSweepDirectory, whichever contains kSweepTableFile.
std::optional<std::filesystem::path> find_sweep_directory(const std::filesystem::path& directory);

/// Parses the kTrialResultFile in `trial_directory`; nullopt if it does not exist.
std::optional<report::SweepRow> read_trial_result(const std::filesystem::path& trial_directory);

/// Returns the results of the trials that kSweepTableFile lists, in its order.
std::vector<report::SweepRow> read_sweep_rows(const std::filesystem::path& sweep_directory);

}  // namespace denoise::commands
