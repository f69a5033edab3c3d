#include "metrics/image_quality.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/random.h"
#include "support/ct_fixtures.h"

namespace denoise::metrics {
namespace {

/// Evaluates the definitions of PSNR and SSIM in double precision; x is `image` and y is `target`.
ImageQuality compute_reference_quality(const Pixels& image, const Pixels& target, Extent extent) {
  const auto [min_value, max_value] = std::ranges::minmax(target);
  const double data_range = double{max_value} - min_value;
  const double c1 = std::pow(0.01 * data_range, 2);
  const double c2 = std::pow(0.03 * data_range, 2);
  double ssim_sum = 0;
  for (int top = 0; top + 7 <= extent.height; ++top) {
    for (int left = 0; left + 7 <= extent.width; ++left) {
      const auto sum_window = [&](const auto& compute_term) {
        double sum = 0;
        for (int i = 0; i < 49; ++i) {
          const int pixel_index = (top + i / 7) * extent.width + left + i % 7;
          sum += compute_term(image[pixel_index], target[pixel_index]);
        }
        return sum;
      };
      const double mean_x = sum_window([](double x, double) { return x; }) / 49;
      const double mean_y = sum_window([](double, double y) { return y; }) / 49;
      const double covariance =
          sum_window([&](double x, double y) { return (x - mean_x) * (y - mean_y); }) / 48;
      const auto sum_squared_deviations = [&](double x, double y) {
        return (x - mean_x) * (x - mean_x) + (y - mean_y) * (y - mean_y);
      };
      const double variance_sum = sum_window(sum_squared_deviations) / 48;
      ssim_sum += (2 * mean_x * mean_y + c1) * (2 * covariance + c2) /
                  (mean_x * mean_x + mean_y * mean_y + c1) / (variance_sum + c2);
    }
  }
  double squared_error = 0;
  for (size_t i = 0; i < image.size(); ++i) {
    squared_error += std::pow(double{image[i]} - target[i], 2);
  }
  return {
      10 * std::log10(data_range * data_range * static_cast<double>(image.size()) / squared_error),
      ssim_sum / ((extent.height - 6) * (extent.width - 6))};
}

TEST(ImageQualityTest, MatchesFloat64ReferenceForRandomExtentsAndOffsets) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    Random random({seed});
    const Extent extent{random.sample_int(7, 40), random.sample_int(7, 70)};
    const double offset = seed % 3 == 0 ? 1000 : 0;
    const double noise_amplitude = std::pow(10, random.sample_uniform(-2.5, 0));
    Pixels target(extent.get_pixel_count());
    Pixels image(extent.get_pixel_count());
    for (size_t i = 0; i < target.size(); ++i) {
      target[i] =
          static_cast<float>(offset + (i < target.size() / 2 ? random.sample_uniform() : 0.25));
      image[i] =
          static_cast<float>(target[i] + random.sample_uniform(-noise_amplitude, noise_amplitude));
    }
    const ImageQuality expected = compute_reference_quality(image, target, extent);
    for_each_highway_target([&] {
      const ImageQuality actual = *compute_image_quality(image, target, extent);
      EXPECT_NEAR(actual.psnr, expected.psnr, 1e-5) << "seed=" << seed;
      EXPECT_NEAR(actual.ssim, expected.ssim, 2e-6) << "seed=" << seed;
    });
  }
}

TEST(ImageQualityTest, ConstantTargetRequiresUnitDataRange) {
  const Pixels target(64, 0.5F);
  const Pixels image(64, 0.6F);
  EXPECT_NEAR(*compute_psnr(image, target, DataRange::kUnit), 20, 1e-4);
  EXPECT_FALSE(compute_image_quality(image, target, {8, 8}));
}

TEST(ImageQualityTest, RejectsImageSmallerThanSsimWindow) {
  const Pixels image(60);
  EXPECT_THROW(compute_image_quality(image, image, {6, 10}), InputError);
}

TEST_F(LodopabSliceTest, MetricsMatchScikitImage) {
  const auto expect_quality = [&](const char* file_name, DataRange data_range,
                                  ImageQuality expected) {
    const ImageQuality actual = *compute_image_quality(read_reference_image(file_name),
                                                       ground_truth, ct::kImageExtent, data_range);
    EXPECT_NEAR(actual.psnr, expected.psnr, 0.5e-4) << file_name;
    EXPECT_NEAR(actual.ssim, expected.ssim, 0.5e-5) << file_name;
  };
  for_each_highway_target([&] {
    expect_quality("odl_fbp.npy", DataRange::kPerSlice, {28.9568, 0.67358});
    expect_quality("odl_fbp.npy", DataRange::kUnit, {30.7699, 0.72401});
    expect_quality("unet_output.npy", DataRange::kPerSlice, {30.1930, 0.72672});
    expect_quality("unet_output.npy", DataRange::kUnit, {32.0061, 0.77386});
  });
}

}  // namespace
}  // namespace denoise::metrics
