#include "metrics/vif.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace denoise::metrics {
namespace {

constexpr double kVisualNoiseVariance = 2;
constexpr double kMinVifVariance = 1e-10;

/// A Gaussian whose standard deviation is a fifth of `tap_count`, with a sum of 1.
std::vector<double> create_gaussian_taps(int tap_count) {
  std::vector<double> taps(tap_count);
  double sum = 0;
  for (int index = 0; index < tap_count; ++index) {
    const double distance = (index - (tap_count - 1) / 2.0) / (tap_count / 5.0);
    taps[index] = std::exp(-distance * distance / 2);
    sum += taps[index];
  }
  for (double& tap : taps) tap /= sum;
  return taps;
}

/// Applies `taps` along both axes, without padding, to produce one row at a time. It accumulates in
/// double precision, because a variance of 1 HU^2 is the difference of two terms near 10^6.
class SeparableFilter {
 public:
  SeparableFilter(std::span<const double> taps, int width) : taps_(taps), column_sums_(width) {}

  /// Returns row `top` of the filtered image whose pixels are `get_pixel(pixel_index)`.
  template <typename PixelFunction>
  const std::vector<double>& filter_row(int64_t top, const PixelFunction& get_pixel) {
    const int64_t width = std::ssize(column_sums_);
    std::ranges::fill(column_sums_, 0);
    row_.assign(width - taps_.size() + 1, 0);
    for (int64_t offset = 0; offset < std::ssize(taps_); ++offset) {
      const double tap = taps_[offset];
      const int64_t row_index = (top + offset) * width;
      for (int64_t x = 0; x < width; ++x) column_sums_[x] += tap * get_pixel(row_index + x);
    }
    for (size_t offset = 0; offset < taps_.size(); ++offset) {
      const double tap = taps_[offset];
      for (size_t x = 0; x < row_.size(); ++x) row_[x] += tap * column_sums_[x + offset];
    }
    return row_;
  }

 private:
  std::span<const double> taps_;
  std::vector<double> column_sums_;
  std::vector<double> row_;
};

/// Filters `image` and keeps every second row and column, which yields `output_extent`.
std::vector<float> downsample_image(std::span<const float> image, int width,
                                    std::span<const double> taps, Extent output_extent) {
  SeparableFilter filter(taps, width);
  std::vector<float> output;
  output.reserve(output_extent.get_pixel_count());
  for (int64_t y = 0; y < output_extent.height; ++y) {
    const auto& row = filter.filter_row(2 * y, [image](int64_t index) { return image[index]; });
    for (size_t x = 0; x < row.size(); x += 2) output.push_back(static_cast<float>(row[x]));
  }
  return output;
}

/// Sums log(1 + term) as a product, which requires far fewer logarithms.
class LogSum {
 public:
  void add_term(double term) {
    constexpr double kMaxProduct = 1e100;
    product_ *= 1 + term;
    if (product_ < kMaxProduct) return;
    sum_ += std::log(product_);
    product_ = 1;
  }
  [[nodiscard]] double get_sum() const { return sum_ + std::log(product_); }

 private:
  double sum_ = 0;
  double product_ = 1;
};

/// Models each window of the distorted image as gain * reference + noise.
class InformationRatio {
 public:
  void add_window(double reference_variance, double distorted_variance, double covariance) {
    if (reference_variance < kMinVifVariance) return;
    reference_information_.add_term(reference_variance / kVisualNoiseVariance);
    if (distorted_variance < kMinVifVariance || covariance <= 0) return;
    const double signal_variance = covariance * covariance / reference_variance;
    const double noise_variance = std::max(distorted_variance - signal_variance, 0.0);
    distorted_information_.add_term(signal_variance / (noise_variance + kVisualNoiseVariance));
  }

  [[nodiscard]] double compute_ratio() const {
    constexpr double kMinInformation = 1e-2;  // above the rounding error of a constant image
    const double information = reference_information_.get_sum();
    return information > kMinInformation ? distorted_information_.get_sum() / information : NAN;
  }

 private:
  LogSum reference_information_;
  LogSum distorted_information_;
};

struct VifAccumulator {
  InformationRatio target_reference;
  InformationRatio image_reference;

  void add_scale(const float* image, const float* target, Extent extent,
                 std::span<const double> taps) {
    std::vector<SeparableFilter> filters(5, {taps, extent.width});
    for (int64_t top = 0; top + std::ssize(taps) <= extent.height; ++top) {
      const auto filter_product = [top](SeparableFilter& filter, const float* first,
                                        const float* second) {
        return filter.filter_row(top, [=](int64_t i) { return double{first[i]} * second[i]; })
            .data();
      };
      const auto& image_means = filters[0].filter_row(top, [=](int64_t i) { return image[i]; });
      const auto& target_means = filters[1].filter_row(top, [=](int64_t i) { return target[i]; });
      const double* image_squares = filter_product(filters[2], image, image);
      const double* target_squares = filter_product(filters[3], target, target);
      const double* products = filter_product(filters[4], image, target);
      for (size_t x = 0; x < image_means.size(); ++x) {
        const double image_variance = image_squares[x] - image_means[x] * image_means[x];
        const double target_variance = target_squares[x] - target_means[x] * target_means[x];
        const double covariance = products[x] - image_means[x] * target_means[x];
        target_reference.add_window(target_variance, image_variance, covariance);
        image_reference.add_window(image_variance, target_variance, covariance);
      }
    }
  }
};

}  // namespace

VifScores compute_vif(std::span<const float> image, std::span<const float> target, Extent extent) {
  if (std::min(extent.height, extent.width) < kMinVifSide) return {NAN, NAN};
  VifAccumulator accumulator;
  accumulator.add_scale(image.data(), target.data(), extent, create_gaussian_taps(17));
  std::vector<float> scaled_image;
  std::vector<float> scaled_target;
  for (const int tap_count : {9, 5, 3}) {
    const std::vector<double> taps = create_gaussian_taps(tap_count);
    const Extent scaled_extent{(extent.height - tap_count) / 2 + 1,
                               (extent.width - tap_count) / 2 + 1};
    image = scaled_image = downsample_image(image, extent.width, taps, scaled_extent);
    target = scaled_target = downsample_image(target, extent.width, taps, scaled_extent);
    extent = scaled_extent;
    accumulator.add_scale(image.data(), target.data(), extent, taps);
  }
  return {accumulator.target_reference.compute_ratio(),
          accumulator.image_reference.compute_ratio()};
}

}  // namespace denoise::metrics
