#pragma once

#include <optional>
#include <vector>

#include "commands/stop_controller.h"
#include "config/settings.h"
#include "report/sweep_report.h"

namespace denoise::commands {

struct SweepOptions {
  std::vector<int> batch_sizes;
  std::optional<int> step_count;   // timed steps; nullopt uses the default of `bench`
  std::optional<int> epoch_count;  // training epochs for a validation PSNR; nullopt skips training
};

/// Runs one trial per batch size, each in a subprocess and a subdirectory of OUTPUT/sweep, and
/// returns the rows in the order of `options.batch_sizes`. Reuses successful trials with the same
/// settings and data. The CSV and the charts also include the trials of previous and concurrent
/// sweeps with these settings.
///
/// Throws InputError for an error that affects every trial, and Cancelled after a stop request.
std::vector<report::SweepRow> run_sweep(const config::Settings& settings,
                                        const SweepOptions& options,
                                        StopController& stop_controller);

}  // namespace denoise::commands
