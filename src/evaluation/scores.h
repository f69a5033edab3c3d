#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <span>

#include "core/extent.h"

namespace denoise::evaluation {

/// One slice in normalized values. Each image is [channels, height, width].
struct SliceImages {
  Extent extent;
  std::span<const float> input;
  std::span<const float> output;
  std::span<const float> target;  // empty if there is none
};

/// The metrics of one image against its target. NaN denotes a metric that was not computed, or that
/// is undefined because the target is constant.
struct ImageScores {
  double psnr = NAN;  // dB; the data range is the target's maximum minus its minimum
  double ssim = NAN;
  double unit_range_psnr = NAN;  // dB; the data range is 1
  double unit_range_ssim = NAN;
  double rmse = NAN;         // of image - target, multiplied by EvaluatorOptions::error_scale
  double mean_error = NAN;   // in the unit of `rmse`
  double window_psnr = NAN;  // dB
  double window_ssim = NAN;
  double vif = NAN;  // the image is the reference, as in ldct-benchmark
  double target_reference_vif = NAN;

  // Without a target, in stored values.
  double noise_stddev = NAN;
  double bias = NAN;       // the mean of output - input
  double flat_bias = NAN;  // the same, in the patches of `noise_stddev`
};

/// The metrics of one slice, before and after denoising.
struct SliceScores {
  ImageScores input;
  ImageScores output;
  bool has_constant_target = false;
  bool is_training_slice = false;  // requires EvaluatorOptions::training_fingerprints
  bool is_output_finite = true;
  std::optional<bool> is_output_constant;  // empty if a constant output could be correct

  /// Whether the input equals the target up to fp32 rounding. Means exclude such a pair, because
  /// its PSNR would dominate them.
  [[nodiscard]] bool is_identical_pair() const {
    constexpr double kMaxDistinctPsnr = 120;
    return (std::isnan(input.psnr) ? input.unit_range_psnr : input.psnr) > kMaxDistinctPsnr;
  }
};

/// Means over the validation slices of all ranks, excluding constant targets and identical pairs.
struct ValidationResult {
  double psnr = 0;  // dB
  double ssim = 0;
  double input_psnr = 0;
  bool is_finite = true;     // every output pixel is finite
  bool is_collapsed = true;  // the output is constant for every slice with a nonconstant signal
  int64_t identical_pair_count = 0;
};

}  // namespace denoise::evaluation
