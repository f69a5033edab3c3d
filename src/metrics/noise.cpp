#include "metrics/noise.h"

#include <algorithm>
#include <numbers>
#include <opencv2/core.hpp>

namespace denoise::metrics {
namespace {

/// A view of `patch`; the caller must not write to it.
cv::Mat1f get_patch_view(std::span<const float> image, Extent extent, const Rect& patch) {
  const float* first_pixel = &image[int64_t{patch.origin.y} * extent.width + patch.origin.x];
  // NOLINTNEXTLINE(*-const-cast): cv::Mat has no constant view
  return {patch.extent.height, patch.extent.width, const_cast<float*>(first_pixel),
          extent.width * sizeof(float)};
}

/// Subtracts the least-squares plane from a square patch.
cv::Mat1d detrend_patch(const cv::Mat1f& patch) {
  cv::Mat1d residual;
  patch.convertTo(residual, CV_64F);
  const int side = patch.rows;
  const double center = (side - 1) / 2.0;
  const double mean = cv::mean(residual)[0];
  double x_moment = 0;
  double y_moment = 0;
  for (int y = 0; y < side; ++y) {
    for (int x = 0; x < side; ++x) {
      x_moment += (x - center) * residual(y, x);
      y_moment += (y - center) * residual(y, x);
    }
  }
  const double squared_coordinate_sum = side * side * (side * side - 1) / 12.0;
  for (int y = 0; y < side; ++y) {
    for (int x = 0; x < side; ++x) {
      residual(y, x) -=
          mean + (x_moment * (x - center) + y_moment * (y - center)) / squared_coordinate_sum;
    }
  }
  return residual;
}

double compute_residual_variance(const cv::Mat1f& patch) {
  constexpr int kPlaneParameterCount = 3;
  return cv::norm(detrend_patch(patch), cv::NORM_L2SQR) /
         (patch.rows * patch.cols - kPlaneParameterCount);
}

/// For Gaussian noise of any level and spectrum, the RMS difference of adjacent pixels is 1.25
/// times their mean absolute difference. Edges and clipping increase that ratio.
bool has_gaussian_differences(const cv::Mat1f& patch) {
  constexpr double kMaxRatio = 1.4;
  const int side = patch.rows - 1;
  const cv::Mat1f pixels = patch(cv::Rect(0, 0, side, side));
  return std::ranges::all_of(std::array{cv::Point(1, 0), cv::Point(0, 1)}, [&](cv::Point shift) {
    const cv::Mat1f neighbors = patch(cv::Rect(shift, pixels.size()));
    return side * cv::norm(pixels, neighbors, cv::NORM_L2) <
           kMaxRatio * cv::norm(pixels, neighbors, cv::NORM_L1);
  });
}

std::vector<Rect> find_patches_of_side(std::span<const float> image, Extent extent,
                                       MeanRange mean_range, int side) {
  struct Candidate {
    Rect patch;
    double variance;
  };
  std::vector<Candidate> candidates;
  for (int top = 0; top + side <= extent.height; top += side / 2) {
    for (int left = 0; left + side <= extent.width; left += side / 2) {
      const Rect patch{{top, left}, {side, side}};
      const cv::Mat1f pixels = get_patch_view(image, extent, patch);
      const double mean = cv::mean(pixels)[0];
      if (mean < mean_range.min || mean > mean_range.max) continue;
      if (!has_gaussian_differences(pixels)) continue;
      candidates.push_back({patch, compute_residual_variance(pixels)});
    }
  }
  if (candidates.empty()) return {};
  // Keeping only the lowest variances would select low samples of the noise itself. The margin
  // above the first decile includes their sampling distribution, but not texture.
  constexpr double kMaxVarianceRatio = 1.3 * 1.3;
  std::vector<double> variances(candidates.size());
  std::ranges::transform(candidates, variances.begin(), &Candidate::variance);
  const auto first_decile = variances.begin() + std::ssize(variances) / 10;
  std::ranges::nth_element(variances, first_decile);
  std::vector<Rect> patches;
  for (const Candidate& candidate : candidates) {
    if (candidate.variance <= kMaxVarianceRatio * *first_decile) patches.push_back(candidate.patch);
  }
  return patches;
}

template <typename PatchFunction>
double average_patches(std::span<const float> image, Extent extent, std::span<const Rect> patches,
                       const PatchFunction& compute_value) {
  double sum = 0;
  for (const Rect& patch : patches) sum += compute_value(get_patch_view(image, extent, patch));
  return patches.empty() ? NAN : sum / static_cast<double>(patches.size());
}

/// A Hann window whose squares sum to 1.
cv::Mat1d create_hann_window(int side) {
  cv::Mat1d taps(side, 1);
  for (int index = 0; index < side; ++index) {
    taps(index) = std::pow(std::sin(std::numbers::pi * (index + 0.5) / side), 2);
  }
  cv::normalize(taps, taps);
  return taps * taps.t();
}

}  // namespace

std::vector<Rect> find_flat_patches(std::span<const float> image, Extent extent,
                                    MeanRange mean_range) {
  constexpr int kMaxSide = NoisePowerSpectrum::kTransformSize;
  constexpr size_t kMinPatchCount = 8;
  std::vector<Rect> patches = find_patches_of_side(image, extent, mean_range, kMaxSide);
  if (patches.size() >= kMinPatchCount) return patches;
  return find_patches_of_side(image, extent, mean_range, kMaxSide / 2);
}

double compute_patch_mean(std::span<const float> image, Extent extent,
                          std::span<const Rect> patches) {
  return average_patches(image, extent, patches,
                         [](const cv::Mat1f& pixels) { return cv::mean(pixels)[0]; });
}

double estimate_noise_stddev(std::span<const float> image, Extent extent,
                             std::span<const Rect> patches) {
  return std::sqrt(average_patches(image, extent, patches, compute_residual_variance));
}

void NoisePowerSpectrum::add_patches(std::span<const float> image, Extent extent,
                                     std::span<const Rect> patches) {
  if (patches.empty()) return;
  const cv::Mat1d window = create_hann_window(patches.front().extent.width);
  cv::Mat1d padded_patch = cv::Mat1d::zeros(kTransformSize, kTransformSize);
  cv::Mat1d power = padded_patch.clone();
  cv::Mat2d transform;
  for (const Rect& patch : patches) {
    cv::multiply(detrend_patch(get_patch_view(image, extent, patch)), window,
                 padded_patch(cv::Rect({}, window.size())));
    cv::dft(padded_patch, transform, cv::DFT_COMPLEX_OUTPUT);
    for (int index = 0; index < kTransformSize * kTransformSize; ++index) {
      power(index) += transform(index).dot(transform(index));
    }
  }
  for (int y = 0; y < kTransformSize; ++y) {
    for (int x = 0; x < kTransformSize; ++x) {
      const int64_t bin_index =
          std::lround(std::hypot(std::min(y, kTransformSize - y), std::min(x, kTransformSize - x)));
      if (bin_index >= kBinCount) continue;
      power_sums_.at(bin_index) += power(y, x);
      sample_counts_.at(bin_index) += std::ssize(patches);
    }
  }
}

NoisePowerSpectrum& NoisePowerSpectrum::operator+=(const NoisePowerSpectrum& other) {
  for (int index = 0; index < kBinCount; ++index) {
    power_sums_.at(index) += other.power_sums_.at(index);
    sample_counts_.at(index) += other.sample_counts_.at(index);
  }
  return *this;
}

}  // namespace denoise::metrics
