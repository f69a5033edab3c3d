#pragma once

#include <optional>

#include "data/options.h"
#include "data/sources/lodopab_files.h"

// Decides between the stored observations of a LoDoPaB-CT directory and simulated noise.
namespace denoise::data {

/// Returns the photons per detector bin of simulated noise, or nullopt if all noise is stored.
/// Noise is simulated if `options` request it or if the directory has no observations. Without
/// `options.photon_count`, the dose is estimated from a stored observation; throws InputError if
/// that fails.
std::optional<double> resolve_photon_count(const LodopabDirectory& directory,
                                           const DataOptions& options);

/// Evaluation uses the stored observations of a split, unless it has none and noise is simulated.
ObservationPolicy select_evaluation_policy(const SplitFiles& files, bool is_noise_simulated);

}  // namespace denoise::data
