#pragma once

#include <filesystem>

#include "config/settings.h"

namespace denoise::commands {

/// Reconstructs a sinogram file into an HDF5 file, or the observation shards of a directory into a
/// directory of `fbp_SPLIT_NNN.hdf5` files. Skips the files that an earlier call has completed.
/// Throws InputError if the output has a different provenance, except that a single output file
/// replaces an earlier reconstruction.
void run_reconstruct(const std::filesystem::path& input_path,
                     const std::filesystem::path& output_path, const config::Settings& settings);

}  // namespace denoise::commands
