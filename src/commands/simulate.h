#pragma once

#include <filesystem>
#include <string>

#include "config/settings.h"
#include "ct/noise.h"

namespace denoise::commands {

struct SimulateOptions {
  std::filesystem::path input_path;
  std::filesystem::path output_directory;
  double photon_count = ct::kLodopabPhotonCount;  // incident photons per detector bin
  std::string split_name;                         // `--part`; may be empty; see infer_split_name()
};

/// Converts CT DICOM series or ground-truth images to a data set in LoDoPaB-CT's layout. Skips the
/// files that an earlier call has completed. Throws InputError if the output directory contains
/// outputs with a different provenance.
void run_simulate(const SimulateOptions& options, const config::Settings& settings);

}  // namespace denoise::commands
