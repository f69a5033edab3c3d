#pragma once

#include <string>
#include <vector>

#include "config/keys.h"
#include "config/settings.h"

// Determines whether the saved result of a sweep trial is still valid.
namespace denoise::commands {

/// The inputs that a sweep's results depend on, in addition to its settings.
struct SweepInputs {
  config::BenchSettings bench_settings;  // the extent of the training images
  std::string data_fingerprint;          // empty if the data was not opened
  std::string weights_checksum;          // of `model.weights`; empty if that is unset
};

/// Opens the data if `has_training` is true or the image extent depends on it. Throws InputError
/// for missing or invalid data. Not thread-safe, because it temporarily changes the log level.
SweepInputs inspect_sweep_inputs(const config::Settings& settings, bool has_training);

/// Like config::list_changes(), but compares `auto` values after resolving them.
std::vector<config::Change> list_effective_changes(config::Settings old_settings,
                                                   config::Settings new_settings);

/// Whether completing the run in `settings.output_directory` is equivalent to a new run with
/// `settings` and `inputs`. False for a run that started with fewer epochs, because its learning
/// rate decayed earlier.
bool is_run_reusable(const config::Settings& settings, const SweepInputs& inputs);

}  // namespace denoise::commands
