#pragma once

#include <filesystem>
#include <vector>

namespace denoise::commands {

/// Writes an HTML report of the runs and sweeps in `directories`, which must not be empty, and
/// returns its path. An empty `output_path` selects report.html in a single directory, and
/// comparison.html in the working directory for several. Throws InputError for an invalid path.
std::filesystem::path write_report(const std::vector<std::filesystem::path>& directories,
                                   std::filesystem::path output_path = {});

}  // namespace denoise::commands
