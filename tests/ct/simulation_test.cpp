#include <map>

#include "ct/noise.h"
#include "ct/phantom.h"
#include "ct/test_helpers.h"
#include "metrics/image_quality.h"

namespace denoise::ct {
namespace {

/// Returns the mean chi-square per bin, which is 1 if `observation` differs from `line_integrals`
/// only by Poisson noise.
double compute_reduced_chi_square(const Pixels& observation, const Pixels& line_integrals) {
  const auto to_photon_count = [](double line_integral) {
    return kLodopabPhotonCount * std::exp(-kMaxAttenuation * line_integral);
  };
  double sum = 0;
  for (size_t i = 0; i < line_integrals.size(); ++i) {
    const double expected_count = to_photon_count(line_integrals[i]);
    sum += std::pow(to_photon_count(observation[i]) - expected_count, 2) / expected_count;
  }
  return sum / static_cast<double>(line_integrals.size());
}

// A Gaussian has a small discretization error and closed-form line integrals.
TEST(ProjectorTest, MatchesAnalyticGaussianOnEachInstructionSet) {
  constexpr double kSigma = 0.012;
  const Point center{0.05, -0.02};
  const auto evaluate_gaussian = [](double distance) {
    return std::exp(-std::pow(distance / kSigma, 2) / 2);
  };
  Pixels image;
  for (int64_t i = 0; i < kImageExtent.get_pixel_count(); ++i) {
    image.push_back(evaluate_gaussian(compute_distance(center, i)));
  }
  const Pixels expected = compute_radial_sinogram(center, [&](double distance) {
    return kSigma * std::sqrt(2 * std::numbers::pi) * evaluate_gaussian(distance);
  });
  for_each_highway_target(
      [&] { EXPECT_LT(compute_relative_error(project_image(image), expected), 1e-3); });
}

TEST_F(LodopabSliceTest, ProjectionResidualIsPoissonNoise) {
  const double chi_square = compute_reduced_chi_square(observation, project_image(ground_truth));
  RecordProperty("chi_square", std::to_string(chi_square));
  EXPECT_NEAR(chi_square, 1, 0.01);
}

// The chi-square is insensitive to a small blur, but the PSNR on simulated data is not. This test
// fits the residual to the second difference of the projection by weighted least squares.
TEST_F(LodopabSliceTest, ProjectorBlurMatchesPublishedData) {
  const Pixels line_integrals = project_image(ground_truth);
  double numerator = 0;
  double denominator = 0;
  for (size_t i = 1; i + 1 < line_integrals.size(); ++i) {
    // Excludes rays near the edge of the field of view, whose curvature would dominate the fit.
    if (std::abs(static_cast<int>(i % kBinCount) - kCenterBin) > kImageSize / 2 - 4) continue;
    const double transmission = std::exp(-kMaxAttenuation * line_integrals[i]);
    const double curvature = line_integrals[i - 1] + line_integrals[i + 1] - 2 * line_integrals[i];
    numerator += transmission * curvature * (observation[i] - line_integrals[i]);
    denominator += transmission * curvature * curvature;
  }
  const double residual_blur = numerator / denominator;  // the outer weight of a three-tap filter
  RecordProperty("residual_blur", std::to_string(residual_blur));
  // Joseph's method without the blur yields 0.034; the uncertainty from noise is 0.002.
  EXPECT_NEAR(residual_blur, 0, 0.015);
}

/// Applies Pearson's chi-square test to the values with an expected frequency of at least 10, and
/// checks the total frequency of the other values.
void expect_poisson_histogram(const std::map<double, int>& histogram, double mean,
                              int sample_count) {
  double chi_square = 0;
  double category_count = 0;
  double tail_frequency = sample_count;
  double expected_tail_frequency = sample_count;
  for (int value = 0; value < mean + 10 * std::sqrt(mean) + 10; ++value) {
    const double expected_frequency =
        sample_count * std::exp(value * std::log(mean) - mean - std::lgamma(value + 1));
    if (expected_frequency < 10) continue;
    const int frequency = histogram.contains(value) ? histogram.at(value) : 0;
    chi_square += std::pow(frequency - expected_frequency, 2) / expected_frequency;
    ++category_count;
    tail_frequency -= frequency;
    expected_tail_frequency -= expected_frequency;
  }
  EXPECT_LT(chi_square, category_count + 4 * std::sqrt(2 * category_count)) << "mean=" << mean;
  EXPECT_NEAR(tail_frequency, expected_tail_frequency, 4 * std::sqrt(expected_tail_frequency) + 2)
      << "mean=" << mean;
}

TEST(NoiseTest, SamplePoissonMatchesPoissonDistribution) {
  constexpr int kSampleCount = 100000;
  Random random({7});
  for (const double mean : {0.3, 9.9, 10.0, 55.5, 4096.0}) {
    std::map<double, int> histogram;
    for (int i = 0; i < kSampleCount; ++i) ++histogram[sample_poisson(mean, random)];
    expect_poisson_histogram(histogram, mean, kSampleCount);
  }
}

// The means cover the digit boundaries of PoissonSampler and both sides of kMeanLimit.
TEST(NoiseTest, SampleLineIntegralsMatchesPoissonDistribution) {
  constexpr int kSampleCount = 500000;
  constexpr double kPhotonCount = 32768;
  Random random({7});
  for (const double mean : {0.001, 0.0156, 0.015625, 0.3, 1.0, 9.9, 63.999, 64.0, 130.51, 1234.5,
                            4096.0, 4159.99, 4160.0, 30000.0}) {
    Pixels sinogram(kSampleCount, static_cast<float>(mean / kPhotonCount));
    sample_line_integrals(sinogram, kPhotonCount, random);
    std::map<double, int> histogram;
    for (const float value : sinogram) {
      ++histogram[std::round(kPhotonCount * std::exp(-kMaxAttenuation * value))];
    }
    expect_poisson_histogram(histogram, mean, kSampleCount);
  }
}

TEST(NoiseTest, EstimatesPhotonCountOfBothSamplers) {
  Random random({5});
  const Pixels line_integrals = project_image(generate_chest_phantom(random));
  EXPECT_EQ(estimate_photon_count(line_integrals), std::nullopt);
  EXPECT_EQ(estimate_photon_count(Pixels(kSinogramExtent.get_pixel_count(), 0.01F)), std::nullopt);
  for (const double photon_count : {256.0, 4096.0, 1e5}) {
    Pixels rejection_sampled_sinogram = line_integrals;
    add_photon_noise(rejection_sampled_sinogram, photon_count, random);
    Pixels table_sampled_sinogram = line_integrals;
    convert_to_transmissions(table_sampled_sinogram);
    sample_line_integrals(table_sampled_sinogram, photon_count, random);
    EXPECT_NEAR(estimate_photon_count(rejection_sampled_sinogram).value_or(0) / photon_count, 1,
                0.025);
    EXPECT_NEAR(estimate_photon_count(table_sampled_sinogram).value_or(0) / photon_count, 1, 0.025);
  }
}

TEST_F(LodopabSliceTest, SimulatedNoiseMatchesPublishedDoseAndPsnr) {
  EXPECT_NEAR(estimate_photon_count(observation).value_or(0) / kLodopabPhotonCount, 1, 0.025);
  Random random({1});
  Pixels simulated_sinogram = project_image(ground_truth);
  convert_to_transmissions(simulated_sinogram);
  sample_line_integrals(simulated_sinogram, kLodopabPhotonCount, random);
  const auto compute_fbp_psnr = [&](const Pixels& sinogram) {
    return metrics::compute_psnr(reconstruct_image(sinogram), ground_truth).value_or(0);
  };
  EXPECT_NEAR(compute_fbp_psnr(simulated_sinogram), compute_fbp_psnr(observation), 0.1);
}

TEST(NoiseTest, ClampsZeroCountToOneTenth) {
  Random random({1});
  Pixels line_integral_result{1};
  add_photon_noise(line_integral_result, 4096, random);
  EXPECT_FLOAT_EQ(line_integral_result[0], std::log(40960.0) / kMaxAttenuation);
  Pixels transmission_result{0};
  sample_line_integrals(transmission_result, 4096, random);
  EXPECT_EQ(transmission_result, line_integral_result);
}

TEST(PhantomTest, FbpPsnrIsComparableToRealChestSlices) {
  Random random({3});
  const Pixels phantom = generate_chest_phantom(random);
  const Pixels line_integrals = project_image(phantom);
  Pixels observation = line_integrals;
  add_photon_noise(observation, kLodopabPhotonCount, random);
  EXPECT_NEAR(compute_reduced_chi_square(observation, line_integrals), 1, 0.01);
  EXPECT_NEAR(*metrics::compute_psnr(reconstruct_image(observation), phantom), 30, 4);
}

}  // namespace
}  // namespace denoise::ct
