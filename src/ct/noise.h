#pragma once

#include <optional>
#include <span>

#include "core/random.h"

// Photon (Poisson) noise on sinograms. `photon_count` is the mean number of incident photons per
// detector bin. The functions are thread-safe if each thread has a separate `random`.
namespace denoise::ct {

/// The incident photons per bin of LoDoPaB-CT.
inline constexpr double kLodopabPhotonCount = 4096;

/// Replaces each line integral with a simulated noisy measurement. Simulated data sets depend on
/// the exact values, so the output for a given seed must not change between versions.
void add_photon_noise(std::span<float> sinogram, double photon_count, Random& random);

/// Replaces each line integral with its transmission, the fraction of photons that is detected.
void convert_to_transmissions(std::span<float> sinogram);

/// Replaces each transmission with a noisy line integral. The distribution equals that of
/// add_photon_noise(), but repeated sampling of one sinogram is several times faster.
void sample_line_integrals(std::span<float> sinogram, double photon_count, Random& random);

/// Estimates `photon_count`, to about 1%, from the noise of the rays that do not intersect the
/// image. `observation` is [kAngleCount, kBinCount]. Returns std::nullopt if those rays are
/// inconsistent with photon counts in air.
std::optional<double> estimate_photon_count(std::span<const float> observation);

/// Samples a Poisson variate. Unlike std::poisson_distribution, the result is independent of the
/// standard library, and it is several times faster when `mean` changes with each call.
double sample_poisson(double mean, Random& random);

}  // namespace denoise::ct
