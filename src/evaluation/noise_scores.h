#pragma once

#include <optional>

#include "data/statistics/ct_histogram.h"
#include "evaluation/scores.h"
#include "metrics/noise.h"

namespace denoise::evaluation {

/// In normalized values.
struct NoiseSpectra {
  metrics::NoisePowerSpectrum input;
  metrics::NoisePowerSpectrum output;
};

/// Measures the input and the output in the flat patches of the input, which `hu_scale` restricts
/// to soft tissue. With a target, returns the spectra of their errors. Without one, returns their
/// own spectra, and sets `noise_stddev`, `bias` and `flat_bias`, multiplied by `stored_scale`.
/// Thread-safe.
NoiseSpectra measure_noise(const SliceImages& images, const std::optional<data::HuScale>& hu_scale,
                           double stored_scale, SliceScores& scores);

}  // namespace denoise::evaluation
