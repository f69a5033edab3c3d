#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "core/extent.h"

// Estimates noise from the flat patches of a single row-major image. CT noise is spatially
// correlated, so estimators that use only the highest frequencies report a fraction of it. These
// functions use all frequencies that fit in a patch. They are thread-safe.
namespace denoise::metrics {

/// The range of a flat patch's mean, which restricts the search to one material.
struct MeanRange {
  double min = -INFINITY;
  double max = INFINITY;
};

/// Returns overlapping patches that contain noise but no edge or texture, or none if the image has
/// no such area. Their side is 32 pixels, or 16 if too few of those are flat.
std::vector<Rect> find_flat_patches(std::span<const float> image, Extent extent,
                                    MeanRange mean_range = {});

/// The mean of `image` in `patches`; NaN if there are none.
double compute_patch_mean(std::span<const float> image, Extent extent,
                          std::span<const Rect> patches);

/// The standard deviation of `image` around a plane fitted to each patch; NaN if there are none.
double estimate_noise_stddev(std::span<const float> image, Extent extent,
                             std::span<const Rect> patches);

/// The radial average of the noise power spectrum of patches. Not thread-safe.
class NoisePowerSpectrum {
 public:
  /// Bin k is centered on k / kTransformSize cycles per pixel.
  static constexpr int kTransformSize = 32;
  static constexpr int kBinCount = kTransformSize / 2 + 1;

  /// `patches` are results of find_flat_patches, possibly for another image of the same extent.
  void add_patches(std::span<const float> image, Extent extent, std::span<const Rect> patches);

  NoisePowerSpectrum& operator+=(const NoisePowerSpectrum& other);

  /// In squared pixel values times square pixels, so white noise has its variance in every bin.
  /// NaN before a patch is added. Detrending lowers bins 0 and 1.
  [[nodiscard]] double get_power(int bin_index) const {
    return power_sums_.at(bin_index) / static_cast<double>(sample_counts_.at(bin_index));
  }

 private:
  std::array<double, kBinCount> power_sums_{};
  std::array<int64_t, kBinCount> sample_counts_{};
};

}  // namespace denoise::metrics
