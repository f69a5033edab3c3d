#include "data/checks/pair_statistics.h"

#include <algorithm>
#include <cmath>

namespace denoise::data {
namespace {

/// The input pixels that have a target pixel at `shift`.
Rect compute_overlap(Extent extent, Offset shift) {
  return {{std::max(0, -shift.y), std::max(0, -shift.x)},
          {extent.height - std::abs(shift.y), extent.width - std::abs(shift.x)}};
}

double correlate_at_shift(const Image& input, const Image& target, Offset shift) {
  return compute_moments(input, target, compute_overlap(input.extent, shift), shift)
      .compute_correlation();
}

/// The shift of highest correlation within `radius` of `center`; `center` in a tie.
Offset search_shifts(const Image& input, const Image& target, Offset center, int radius) {
  const int max_shift = input.get_min_side() / 3;
  Offset best_shift = center;
  double best_correlation = correlate_at_shift(input, target, center);
  for (int y = center.y - radius; y <= center.y + radius; ++y) {
    for (int x = center.x - radius; x <= center.x + radius; ++x) {
      if (Offset{y, x} == center || std::max(std::abs(y), std::abs(x)) > max_shift) continue;
      const double correlation = correlate_at_shift(input, target, {y, x});
      if (correlation <= best_correlation + 1e-9) continue;
      best_shift = {y, x};
      best_correlation = correlation;
    }
  }
  return best_shift;
}

Offset find_best_shift(const Image& input, const Image& target) {
  const int min_side_length = input.get_min_side();
  if (min_side_length < 2 * kMinCropSide)
    return search_shifts(input, target, {}, min_side_length / 4);
  const Offset coarse_shift =
      find_best_shift(downsample_image(input, 2), downsample_image(target, 2));
  Offset shift{2 * coarse_shift.y, 2 * coarse_shift.x};
  for (Offset previous_shift{min_side_length, min_side_length}; shift != previous_shift;) {
    previous_shift = shift;
    shift = search_shifts(input, target, previous_shift, 1);
  }
  return shift;
}

/// The vertex of the parabola through the values at -1, 0 and 1.
double interpolate_peak(double left_value, double center_value, double right_value) {
  const double curvature = 2 * center_value - left_value - right_value;
  return curvature > 0 ? std::clamp((right_value - left_value) / (2 * curvature), -0.5, 0.5) : 0;
}

/// The effective number of pixels that contribute to the variance: 1 for a single bright pixel.
double count_effective_pixels(const Image& image, double mean) {
  double second_moment = 0;
  double fourth_moment = 0;
  for (const float pixel : image.pixels) {
    const double square = (pixel - mean) * (pixel - mean);
    second_moment += square;
    fourth_moment += square * square;
  }
  return fourth_moment > 0 ? second_moment * second_moment / fourth_moment : 0;
}

/// The mean squared gradient in each tile of 2 x 2 pixels.
std::vector<float> compute_gradient_energy(const Image& image) {
  Image energy{{image.extent.height - 1, image.extent.width - 1}, {}};
  energy.pixels.reserve(energy.extent.get_pixel_count());
  for (int y = 0; y < energy.extent.height; ++y) {
    for (int x = 0; x < energy.extent.width; ++x) {
      const float vertical_gradient = image.get_pixel(y + 1, x) - image.get_pixel(y, x);
      const float horizontal_gradient = image.get_pixel(y, x + 1) - image.get_pixel(y, x);
      energy.pixels.push_back(vertical_gradient * vertical_gradient +
                              horizontal_gradient * horizontal_gradient);
    }
  }
  return downsample_image(energy, 2).pixels;
}

struct GradientComparison {
  /// 1 if the target is the input plus noise, -1 for the reverse, 0 for equal independent noise.
  double noise_excess_ratio = 0;
  /// The fraction by which the input's strongest edges are steeper in the target.
  double edge_gain = 0;
};

GradientComparison compare_gradients(const Image& input, const Image& target) {
  constexpr size_t kMinTileCount = 8;
  constexpr double kEdgeQuantile = 0.95;
  Image difference = target;
  std::ranges::transform(target.pixels, input.pixels, difference.pixels.begin(), std::minus{});
  const std::vector<float> input_energy = compute_gradient_energy(input);
  const std::vector<float> target_energy = compute_gradient_energy(target);
  const std::vector<float> difference_energy = compute_gradient_energy(difference);
  const double edge_threshold =
      compute_quantile({input_energy.begin(), input_energy.end()}, kEdgeQuantile);

  std::vector<double> noise_excess_ratios;
  double edge_energy = 0;
  double edge_cross_term = 0;
  for (size_t tile_index = 0; tile_index < input_energy.size(); ++tile_index) {
    const double energy_excess = target_energy[tile_index] - input_energy[tile_index];
    if (difference_energy[tile_index] > 0)
      noise_excess_ratios.push_back(energy_excess / difference_energy[tile_index]);
    if (input_energy[tile_index] < edge_threshold) continue;
    edge_energy += input_energy[tile_index];
    edge_cross_term += (energy_excess - difference_energy[tile_index]) / 2;
  }
  // The median ignores edges, where clipping and blur dominate the noise.
  return {
      noise_excess_ratios.size() < kMinTileCount ? 0 : compute_quantile(noise_excess_ratios, 0.5),
      edge_energy > 0 ? edge_cross_term / edge_energy : 0};
}

}  // namespace

Displacement estimate_displacement(const Image& input, const Image& target) {
  const Offset shift = find_best_shift(input, target);
  if (shift == Offset{}) return {};
  const auto correlate_at_offset = [&](int y, int x) {
    return correlate_at_shift(input, target, {shift.y + y, shift.x + x});
  };
  const double aligned_correlation = correlate_at_offset(0, 0);
  const double y = shift.y + interpolate_peak(correlate_at_offset(-1, 0), aligned_correlation,
                                              correlate_at_offset(1, 0));
  const double x = shift.x + interpolate_peak(correlate_at_offset(0, -1), aligned_correlation,
                                              correlate_at_offset(0, 1));
  // Both correlations use the same `input` pixels, so that their noise cancels in the comparison.
  const double unaligned_correlation =
      compute_moments(input, target, compute_overlap(input.extent, shift), {})
          .compute_correlation();
  if (-unaligned_correlation > aligned_correlation) return {};  // an inverted image
  return {shift, std::max(std::abs(y), std::abs(x)), aligned_correlation,
          (aligned_correlation - unaligned_correlation) / (1 - unaligned_correlation + 1e-6)};
}

IntensityFit fit_intensities(const Image& input, const Image& target) {
  constexpr double kMinCorrelation = 0.7;
  constexpr double kMinBlockCount = 8;
  // The fit uses block means, because noise in `target` and blur in `input` would lower the gain.
  const int block_size = std::clamp(input.get_min_side() / 8, 2, 8);
  const Image target_blocks = downsample_image(target, block_size);
  const Moments block_moments = compute_moments(downsample_image(input, block_size), target_blocks);
  IntensityFit fit;
  fit.block_correlation = block_moments.compute_correlation();
  if (std::abs(fit.block_correlation) > kMinCorrelation &&
      count_effective_pixels(target_blocks, block_moments.second_mean) >= kMinBlockCount) {
    fit.gain = block_moments.covariance / block_moments.second_variance;
  }
  const Moments pixel_moments = compute_moments(input, target);
  fit.offset = pixel_moments.first_mean - fit.gain * pixel_moments.second_mean;
  fit.bias_rms = std::hypot(pixel_moments.first_mean - pixel_moments.second_mean,
                            (fit.gain - 1) * std::sqrt(pixel_moments.second_variance));
  fit.noise_rms = std::sqrt(pixel_moments.compute_residual_variance(fit.gain));
  return fit;
}

bool is_target_noisier(const Image& input, const Image& target) {
  constexpr double kMinNoiseExcessRatio = 0.5;
  constexpr double kMaxEdgeGain = 0.05;
  const GradientComparison full_resolution_comparison = compare_gradients(input, target);
  if (full_resolution_comparison.noise_excess_ratio <= kMinNoiseExcessRatio ||
      full_resolution_comparison.edge_gain > kMaxEdgeGain)
    return false;
  // A smooth reconstruction kernel removes noise at the finest scale only.
  return compare_gradients(downsample_image(input, 2), downsample_image(target, 2))
             .noise_excess_ratio > kMinNoiseExcessRatio;
}

}  // namespace denoise::data
