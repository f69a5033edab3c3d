#pragma once

#include <optional>

#include "data/statistics/ct_histogram.h"
#include "evaluation/scores.h"

// The metrics of ldct-benchmark. They apply their own clipping, so `images` must not be clipped.
// The functions are thread-safe, and allocate at most three images.
namespace denoise::evaluation {

/// A range of normalized values.
struct ValueWindow {
  double low = 0;
  double high = 1;
};

/// Sets `window_psnr` and `window_ssim` of the input and the output. The images are clipped to
/// `window`, whose width is the data range.
void compute_window_scores(const SliceImages& images, ValueWindow window, SliceScores& scores);

/// Sets `vif` and `target_reference_vif` of the input and the output, as means over the channels.
/// With `hu_scale`, which maps HU to normalized values, the images are in HU and clipped to -1024
/// to 1900. Otherwise 0 to 1 is scaled to 0 to 255, the range for which VIF was designed.
void compute_vif_scores(const SliceImages& images, const std::optional<data::HuScale>& hu_scale,
                        SliceScores& scores);

}  // namespace denoise::evaluation
