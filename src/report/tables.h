#pragma once

#include <span>
#include <string>

#include "report/run_summary.h"

// The tabular sections of a report, as HTML fragments. All functions are thread-safe.
namespace denoise::report {

/// Renders the best scores, the duration and the peak memory. `run.history` must not be empty.
std::string render_key_metrics(const RunSummary& run);

/// Renders one row of key metrics per run.
std::string render_comparison_table(std::span<const RunSummary> runs);

/// Renders the components of the planned peak and the measured peak; empty without a plan.
std::string render_memory_plan(const RunSummary& run);

/// Renders the metrics of about 100 evenly spaced epochs at most, plus the best and the last.
/// `run.history` must not be empty.
std::string render_epoch_table(const RunSummary& run);

/// Renders the settings that differ between `runs`, or from the defaults for a single run.
std::string render_settings_table(std::span<const RunSummary> runs);

}  // namespace denoise::report
