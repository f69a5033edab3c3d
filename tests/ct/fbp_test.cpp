#include "ct/fbp.h"

#include <algorithm>
#include <numeric>

#include "core/random.h"
#include "ct/ramp_filter.h"
#include "ct/test_helpers.h"
#include "metrics/image_quality.h"

namespace denoise::ct {
namespace {

/// Evaluates the FBP formula for pixel [i][j] in double precision.
double compute_reference_pixel(const Pixels& sinogram, const std::vector<double>& taps, int i,
                               int j) {
  double sum = 0;
  for (int angle_index = 0; angle_index < kAngleCount; ++angle_index) {
    const double angle = get_angle(angle_index);
    const double offset =
        (i - kCenterPixel) * std::cos(angle) + (j - kCenterPixel) * std::sin(angle);
    const double position = kCenterBin + offset * kPixelWidth / kBinWidth;
    const auto left_index = static_cast<int>(position);
    for (int bin_index = 0; bin_index < kBinCount; ++bin_index) {
      sum += sinogram[angle_index * kBinCount + bin_index] *
             std::lerp(taps[std::abs(left_index - bin_index)],
                       taps[std::abs(left_index + 1 - bin_index)], position - left_index);
    }
  }
  return sum;
}

/// `radius` is in meters.
Pixels compute_disk_sinogram(Point center, double radius, double value) {
  return compute_radial_sinogram(center, [=](double distance) {
    return 2 * value * std::sqrt(std::fmax(0, radius * radius - distance * distance));
  });
}

TEST(FbpTest, MatchesFloat64ReferenceOnEachInstructionSet) {
  constexpr int kPixelCount = kImageSize * kImageSize;
  Random random({1});
  Pixels sinogram(kSinogramExtent.get_pixel_count());
  for (float& value : sinogram) value = static_cast<float>(random.sample_uniform(0, 0.05));
  std::vector<int> pixel_indices{0, kImageSize - 1, kPixelCount - kImageSize, kPixelCount - 1};
  while (pixel_indices.size() < 32) pixel_indices.push_back(random.sample_int(0, kPixelCount - 1));
  Pixels expected;
  const std::vector<double> taps = compute_filter_taps({});
  for (const int index : pixel_indices) {
    expected.push_back(static_cast<float>(
        compute_reference_pixel(sinogram, taps, index / kImageSize, index % kImageSize)));
  }
  for_each_highway_target([&] {
    const Pixels image = reconstruct_image(sinogram);
    Pixels actual;
    for (const int index : pixel_indices) actual.push_back(image[index]);
    EXPECT_LT(compute_relative_error(actual, expected), 2e-5);
  });
}

TEST(FbpTest, ReconstructsUniformDiskWithinOnePercent) {
  constexpr double kRadius = 0.09;
  constexpr double kDiskValue = 0.25;
  const Pixels sinogram = compute_disk_sinogram({}, kRadius, kDiskValue);
  for (const FbpOptions& options : {FbpOptions{}, FbpOptions{.window = FilterWindow::kNone},
                                    FbpOptions{.cutoff = 0.641025641}}) {
    const Pixels image = reconstruct_image(sinogram, options);
    double max_error = 0;
    for (int64_t i = 0; i < kImageExtent.get_pixel_count(); ++i) {
      const double edge_distance = compute_distance({}, i) - kRadius;
      if (std::abs(edge_distance) < 0.01) continue;
      max_error = std::max(max_error, std::abs(image[i] - (edge_distance < 0 ? kDiskValue : 0)));
    }
    EXPECT_LT(max_error, 0.01 * kDiskValue) << to_string(options);
  }
}

TEST(FbpTest, ReconstructsOffCenterImpulseAtCorrectPixel) {
  const Point center{(300 - kCenterPixel) * kPixelWidth, (97 - kCenterPixel) * kPixelWidth};
  const Pixels image = reconstruct_image(compute_disk_sinogram(center, 0.001, 1));
  EXPECT_EQ(std::ranges::max_element(image) - image.begin(), 300 * kImageSize + 97);
}

TEST(RampFilterTest, OdlAndExactTapsDifferByConstantAtEachCutoff) {
  for (const double cutoff : {1.0, 0.641025641, 0.25}) {
    const auto exact_taps = compute_filter_taps({.cutoff = cutoff});
    const auto odl_taps = compute_filter_taps({.ramp = RampFilter::kOdl, .cutoff = cutoff});
    for (int lag = 0; lag < 20; ++lag) {
      EXPECT_NEAR(odl_taps[lag] - exact_taps[lag], odl_taps[0] - exact_taps[0],
                  1e-6 * exact_taps[0]);
    }
  }
}

TEST_F(LodopabSliceTest, OdlRampMatchesOdlReconstruction) {
  const Pixels image = reconstruct_image(observation, {.ramp = RampFilter::kOdl});
  EXPECT_LT(compute_relative_error(image, read_reference_image("odl_fbp.npy")), 1e-3);
}

TEST_F(LodopabSliceTest, ExactRampHasNoDcOffset) {
  const Pixels image = reconstruct_image(observation);
  const double error_sum = std::reduce(image.begin(), image.end(), 0.0) -
                           std::reduce(ground_truth.begin(), ground_truth.end(), 0.0);
  EXPECT_LT(std::abs(error_sum) / kImageExtent.get_pixel_count() / kValuePerHu, 3);
  EXPECT_NEAR(*metrics::compute_psnr(image, ground_truth), 29.105, 5e-4);
}

}  // namespace
}  // namespace denoise::ct
