#include "metrics/noise.h"

#include <gtest/gtest.h>

#include <numbers>
#include <random>

#include "core/random.h"

namespace denoise::metrics {
namespace {

constexpr Extent kNoiseExtent{256, 320};
constexpr double kNoiseStddev = 20;

/// White noise after `pass_count` circular passes of the filter [1, 1] along both axes. Its
/// spectrum is proportional to (cos(pi fx) cos(pi fy))^(2 * pass_count).
std::vector<float> generate_correlated_noise(int pass_count) {
  const auto [height, width] = kNoiseExtent;
  Random random{1};
  std::normal_distribution<float> distribution;
  std::vector<float> noise(kNoiseExtent.get_pixel_count());
  for (float& pixel : noise) pixel = distribution(random);
  for (int pass_index = 0; pass_index < pass_count; ++pass_index) {
    const std::vector<float> source = noise;
    for (int index = 0; index < height * width; ++index) {
      for (const int offset : {1, width, width + 1}) {
        noise[index] += source[(index + offset) % (height * width)];
      }
    }
  }
  double squared_sum = 0;
  for (const float pixel : noise) squared_sum += pixel * pixel;
  const double scale = kNoiseStddev / std::sqrt(squared_sum / (height * width));
  for (float& pixel : noise) pixel *= static_cast<float>(scale);
  return noise;
}

TEST(Noise, EstimatesCorrelatedNoiseBesideEdgesAndGradients) {
  for (const int pass_count : {0, 1, 2, 4}) {
    std::vector<float> image = generate_correlated_noise(pass_count);
    for (int y = 0; y < kNoiseExtent.height; ++y) {
      for (int x = 0; x < kNoiseExtent.width; ++x) {
        const int disk = std::hypot(y - 100, x - 100) < 70 ? 400 : 0;
        const int stripes = x > 240 && x / 5 % 2 == 0 ? 80 : 0;
        image[y * kNoiseExtent.width + x] += static_cast<float>(2 * x - y + disk + stripes);
      }
    }
    const std::vector<Rect> patches = find_flat_patches(image, kNoiseExtent);
    EXPECT_NEAR(estimate_noise_stddev(image, kNoiseExtent, patches) / kNoiseStddev, 1, 0.04)
        << "pass_count " << pass_count;
  }
}

TEST(Noise, IgnoresPatchesOutsideMeanRange) {
  std::vector<float> image = generate_correlated_noise(1);
  for (float& pixel : std::span(image).first(image.size() / 2)) pixel = pixel / 4 - 1000;
  const std::vector<Rect> patches = find_flat_patches(image, kNoiseExtent, {-200, 200});
  EXPECT_NEAR(estimate_noise_stddev(image, kNoiseExtent, patches), kNoiseStddev, 0.5);
  EXPECT_NEAR(compute_patch_mean(image, kNoiseExtent, patches), 0, 1);
}

TEST(Noise, IsUndefinedForNoiselessImage) {
  std::vector<float> image(kNoiseExtent.get_pixel_count(), 5);
  std::ranges::fill(std::span(image).first(image.size() / 3), 100);
  const std::vector<Rect> patches = find_flat_patches(image, kNoiseExtent);
  EXPECT_TRUE(patches.empty());
  EXPECT_TRUE(std::isnan(estimate_noise_stddev(image, kNoiseExtent, patches)));
}

TEST(NoisePowerSpectrum, MatchesAnalyticSpectrumForBothPatchSizes) {
  for (const int pass_count : {0, 1}) {
    const std::vector<float> noise = generate_correlated_noise(pass_count);
    for (const int side : {32, 16}) {
      std::vector<Rect> patches = find_flat_patches(noise, kNoiseExtent);
      for (Rect& patch : patches) patch.extent = {side, side};
      NoisePowerSpectrum spectrum;
      spectrum.add_patches(noise, kNoiseExtent, patches);
      for (int bin_index = 4; bin_index <= 11; ++bin_index) {
        constexpr int kAngleCount = 90;
        const double phase = std::numbers::pi * bin_index / NoisePowerSpectrum::kTransformSize;
        double expected = 0;
        for (int angle_index = 0; angle_index < kAngleCount; ++angle_index) {
          const double angle = std::numbers::pi * angle_index / kAngleCount;
          const double gain =
              2 * std::cos(phase * std::cos(angle)) * std::cos(phase * std::sin(angle));
          expected += kNoiseStddev * kNoiseStddev * std::pow(gain, 2 * pass_count) / kAngleCount;
        }
        EXPECT_NEAR(spectrum.get_power(bin_index) / expected, 1, 0.1)
            << "pass_count " << pass_count << ", side " << side << ", bin " << bin_index;
      }
    }
  }
}

}  // namespace
}  // namespace denoise::metrics
