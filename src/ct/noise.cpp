#include "ct/noise.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ct/geometry.h"
#include "ct/poisson_sampler.h"

namespace denoise::ct {
namespace {

/// Knuth's multiplication method, for `mean` < 10.
double sample_poisson_by_multiplication(double mean, Random& random) {
  const double threshold = std::exp(-mean);
  int count = 0;
  double product = random.sample_uniform();
  for (; product > threshold; ++count) product *= random.sample_uniform();
  return count;
}

/// Hoermann's transformed rejection with squeeze (PTRS), for `mean` >= 10. The symbols a, b, u and
/// v are those of the algorithm.
double sample_poisson_by_rejection(double mean, Random& random) {
  const double b = 0.931 + 2.53 * std::sqrt(mean);
  const double a = -0.059 + 0.02483 * b;
  while (true) {
    const double u = random.sample_uniform(-0.5, 0.5);
    const double v = random.sample_uniform();
    const double margin = 0.5 - std::abs(u);
    const double count = std::floor((2 * a / margin + b) * u + mean + 0.43);
    if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return count;
    if (count < 0 || (margin < 0.013 && v > margin)) continue;
    const double scaled_v = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
    int sign = 0;  // std::lgamma stores the sign in a global and is not thread-safe
    if (std::log(scaled_v) <= count * std::log(mean) - mean - ::lgamma_r(count + 1, &sign)) {
      return count;
    }
  }
}

float compute_line_integral(double detected_count, double photon_count) {
  constexpr double kMinDetectedCount = 0.1;  // keeps the logarithm finite for a count of 0
  return static_cast<float>(std::log(photon_count / std::max(detected_count, kMinDetectedCount)) /
                            kMaxAttenuation);
}

}  // namespace

double sample_poisson(double mean, Random& random) {
  if (!std::isfinite(mean)) return mean;
  return mean < 10 ? sample_poisson_by_multiplication(mean, random)
                   : sample_poisson_by_rejection(mean, random);
}

void add_photon_noise(std::span<float> sinogram, double photon_count, Random& random) {
  for (float& value : sinogram) {
    const double mean = photon_count * std::exp(-kMaxAttenuation * value);
    value = compute_line_integral(sample_poisson(mean, random), photon_count);
  }
}

void convert_to_transmissions(std::span<float> sinogram) {
  for (float& value : sinogram) value = std::exp(static_cast<float>(-kMaxAttenuation * value));
}

void sample_line_integrals(std::span<float> sinogram, double photon_count, Random& random) {
  const PoissonSampler& sampler = PoissonSampler::get_instance();
  std::array<float, PoissonSampler::kCountLimit> integral_table{};
  for (int count = 0; count < std::ssize(integral_table); ++count) {
    integral_table[count] = compute_line_integral(count, photon_count);
  }
  const auto incident_count = static_cast<float>(photon_count);
  for (float& value : sinogram) {
    const float mean = incident_count * value;
    value = mean >= 0 && mean < PoissonSampler::kMeanLimit
                ? integral_table[sampler.sample_count(mean, random)]
                : compute_line_integral(sample_poisson(mean, random), photon_count);
  }
}

std::optional<double> estimate_photon_count(std::span<const float> observation) {
  constexpr double kMargin = 2 * kBinWidth;
  double ray_count = 0;
  double sum = 0;
  double sum_of_squares = 0;
  for (int angle_index = 0; angle_index < kAngleCount; ++angle_index) {
    const double angle = get_angle(angle_index);
    const double projected_half_width =
        kFieldWidth / 2 * (std::abs(std::cos(angle)) + std::sin(angle));
    for (int bin_index = 0; bin_index < kBinCount; ++bin_index) {
      if (std::abs(bin_index - kCenterBin) * kBinWidth < projected_half_width + kMargin) continue;
      // count / mean - 1, whose variance is 1 / mean.
      const double relative_error =
          std::expm1(-kMaxAttenuation * observation[angle_index * kBinCount + bin_index]);
      ++ray_count;
      sum += relative_error;
      sum_of_squares += relative_error * relative_error;
    }
  }
  const double photon_count = ray_count / sum_of_squares;
  const bool has_zero_mean = sum * sum < 0.1 * ray_count * sum_of_squares;
  if (!has_zero_mean || photon_count > 1e10) return std::nullopt;
  return std::max(1.0, std::round(photon_count));
}

}  // namespace denoise::ct
