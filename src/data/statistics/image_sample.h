#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/extent.h"
#include "io/slice_reader.h"

namespace denoise::data {

/// The intensities and noise levels of a few slices, in the units of their reader.
struct ImageSample {
  std::vector<float> values;         // sorted; evenly spaced pixels of each slice's center
  std::vector<double> noise_levels;  // sorted; a standard deviation for each slice that has one
  Extent extent;                     // the maximum height and width of the slices

  /// Returns the quantile of `values` at `fraction`, which is in [0, 1].
  [[nodiscard]] double get_quantile(double fraction) const;

  /// The fraction of `values` in [low, high].
  [[nodiscard]] double get_fraction(double low, double high) const;

  [[nodiscard]] bool is_constant() const { return values.front() == values.back(); }

  /// The spacing of the values if they are quantized, else 0.
  [[nodiscard]] double estimate_quantization_step() const;
};

/// Samples up to `max_slice_count` evenly spaced slices of `subset`, or of the reader if `subset`
/// is empty. Deterministic. Throws InputError for a NaN or an infinity.
ImageSample sample_images(const io::SliceReader& images, int64_t max_slice_count,
                          std::span<const int32_t> subset = {});

}  // namespace denoise::data
