#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "report/run_summary.h"
#include "report/sweep_report.h"

namespace denoise::report {

inline constexpr const char* kPageFile = "report.html";

struct SweepSummary {
  std::string name;
  std::vector<SweepRow> rows;  // sorted by batch size
};

/// Atomically writes a self-contained HTML file: the full report of a single run, or a comparison
/// of several runs and sweeps. Throws InputError if `path` exists and is neither a report nor an
/// empty file. Thread-safe.
void write_page(const std::filesystem::path& path, std::span<const RunSummary> runs,
                std::span<const SweepSummary> sweeps = {});

}  // namespace denoise::report
