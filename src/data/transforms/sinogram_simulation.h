#pragma once

#include <cstdint>
#include <memory>

#include "core/bytes.h"
#include "core/hasher.h"
#include "io/slice_reader.h"

// Thread-safe readers that simulate low-dose sinograms from ground truth on every read.
namespace denoise::data {

/// The maximum distance of resampled or unclipped ground truth from the interval [0, 1].
inline constexpr float kScaleTolerance = 0.25F;

/// Returns a reader of the transmitted fraction of the photons along each ray through `targets`,
/// which have LoDoPaB-CT's extent and scale. The projection dominates the cost of the simulation
/// and is independent of noise and dose. Reads throw InputError for values on another scale.
std::shared_ptr<const io::SliceReader> create_transmission_reader(
    std::shared_ptr<const io::SliceReader> targets);

/// Returns the cache key of the transmissions of the targets that `target_key` identifies.
Hasher compute_transmission_key(Hasher target_key);

/// Returns the workspace of a transmission reader per reading thread.
Bytes compute_projection_workspace_bytes();

/// Returns a reader of sinograms with Poisson noise of `photon_count` photons per detector bin. The
/// noise of a slice depends only on `seed` and the slice's index.
std::shared_ptr<const io::SliceReader> create_noisy_sinogram_reader(
    std::shared_ptr<const io::SliceReader> transmissions, double photon_count, uint64_t seed);

}  // namespace denoise::data
