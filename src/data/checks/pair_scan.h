#pragma once

#include <span>
#include <vector>

#include "data/dataset.h"

// Checks for defects of single slices, which a sample of the pairs would miss.
namespace denoise::data {

/// Derives OutlierLimits from robust estimates of the value ranges of sampled pairs.
class OutlierLimitEstimator {
 public:
  void add_pair(std::span<const float> input, std::span<const float> target);

  [[nodiscard]] OutlierLimits compute_outlier_limits() const;

 private:
  // One element for each pair.
  std::vector<double> trimmed_range_widths_;  // excluding the extreme 0.1% at each end
  std::vector<double> common_range_widths_;   // max(min(input, target)) - min(max(input, target))
  std::vector<double> magnitudes_;            // the largest absolute value in both ranges
};

/// Loads all pairs, or evenly spaced ones up to kMaxScanPixelCount. Throws InputError for an
/// outlier, and for a constant image whose counterpart has structure above `noise_rms`.
void scan_pairs(const Dataset& dataset, double noise_rms);

}  // namespace denoise::data
