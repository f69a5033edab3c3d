#pragma once

#include "data/statistics/image_statistics.h"

// Estimates of the displacement, intensity scale and noise of `input` relative to `target`. The
// images have the same extent, with a height and a width of at least kMinCropSide.
namespace denoise::data {

/// The translation that best aligns a pair: input(y, x) matches target(y + shift.y, x + shift.x).
struct Displacement {
  Offset shift;
  double magnitude = 0;        // the larger component in pixels, with sub-pixel refinement
  double correlation = 0;      // after alignment
  double error_reduction = 0;  // the fraction of the residual variance that alignment removes
};

/// Searches shifts of up to a quarter of the shorter side, from coarse to fine.
Displacement estimate_displacement(const Image& input, const Image& target);

/// The model input = gain * target + offset + noise.
struct IntensityFit {
  double gain = 1;  // 1 if the pair has too little common structure for an estimate
  double offset = 0;
  double block_correlation = 0;  // of the block means from which the gain is estimated
  double bias_rms = 0;           // of the error that gain and offset cause
  double noise_rms = 0;
};

IntensityFit fit_intensities(const Image& input, const Image& target);

/// Whether the target is the input plus noise, or has over 3 times the input's noise variance.
/// False for an input that is a blurred target, as a filtered back-projection is.
bool is_target_noisier(const Image& input, const Image& target);

}  // namespace denoise::data
