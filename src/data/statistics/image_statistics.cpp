#include "data/statistics/image_statistics.h"

#include <algorithm>
#include <cmath>

namespace denoise::data {

int Image::get_min_side() const { return std::min(extent.height, extent.width); }

Image read_center_crop(const io::SliceReader& slices, int64_t index, int max_crop_size) {
  const Rect region = io::compute_center_crop(slices.get_slice_extent(index), max_crop_size);
  Image image{region.extent, std::vector<float>(region.extent.get_pixel_count())};
  io::read_finite_region(slices, index, region, image.pixels);
  return image;
}

Image downsample_image(std::span<const float> pixels, Extent extent, int factor) {
  Image result{{extent.height / factor, extent.width / factor}, {}};
  result.pixels.reserve(result.extent.get_pixel_count());
  for (int y = 0; y < result.extent.height; ++y) {
    for (int x = 0; x < result.extent.width; ++x) {
      double sum = 0;
      for (int64_t row = y * factor; row < (y + 1) * factor; ++row) {
        for (const float pixel : pixels.subspan(row * extent.width + x * factor, factor)) {
          sum += pixel;
        }
      }
      result.pixels.push_back(static_cast<float>(sum / factor / factor));
    }
  }
  return result;
}

Image downsample_image(const Image& image, int factor) {
  return downsample_image(image.pixels, image.extent, factor);
}

Image read_thumbnail(const io::SliceReader& slices, int64_t index, int crop_size) {
  constexpr int kMaxThumbnailSize = 64;
  const Extent extent = slices.get_slice_extent(index);
  crop_size = std::min({crop_size, extent.height, extent.width});
  const auto factor = static_cast<int>(ceil_div(crop_size, kMaxThumbnailSize));
  return downsample_image(read_center_crop(slices, index, crop_size / factor * factor), factor);
}

double Moments::compute_correlation() const {
  const double product = first_variance * second_variance;
  return product > 0 ? std::clamp(covariance / std::sqrt(product), -1.0, 1.0) : 0;
}

double Moments::compute_residual_variance(double gain) const {
  return std::max(0.0, first_variance - 2 * gain * covariance + gain * gain * second_variance);
}

Moments compute_moments(const Image& first, const Image& second, const Rect& region, Offset shift) {
  const auto [top, left] = region.origin;
  // The sums are relative to the first pixel, so that a constant image has a variance of exactly 0.
  const double first_reference = first.get_pixel(top, left);
  const double second_reference = second.get_pixel(top + shift.y, left + shift.x);
  Moments sums;
  for (int y = top; y < top + region.extent.height; ++y) {
    for (int x = left; x < left + region.extent.width; ++x) {
      const double first_value = first.get_pixel(y, x) - first_reference;
      const double second_value = second.get_pixel(y + shift.y, x + shift.x) - second_reference;
      sums.first_mean += first_value;
      sums.second_mean += second_value;
      sums.first_variance += first_value * first_value;
      sums.second_variance += second_value * second_value;
      sums.covariance += first_value * second_value;
    }
  }
  const auto pixel_count = static_cast<double>(region.extent.get_pixel_count());
  const double first_mean = sums.first_mean / pixel_count;
  const double second_mean = sums.second_mean / pixel_count;
  return {first_reference + first_mean, second_reference + second_mean,
          std::max(0.0, sums.first_variance / pixel_count - first_mean * first_mean),
          std::max(0.0, sums.second_variance / pixel_count - second_mean * second_mean),
          sums.covariance / pixel_count - first_mean * second_mean};
}

Moments compute_moments(const Image& first, const Image& second) {
  return compute_moments(first, second, {{}, first.extent}, {});
}

double compute_quantile(std::vector<double> values, double fraction) {
  if (values.empty()) return 0;
  const auto element =
      values.begin() + std::llround(fraction * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, element);
  return *element;
}

std::vector<int64_t> select_sample_indices(int64_t size, int64_t max_count) {
  const int64_t sample_count = std::min(size, max_count);
  std::vector<int64_t> indices(sample_count);
  for (int64_t index = 0; index < sample_count; ++index) {
    indices[index] = (2 * index + 1) * size / (2 * sample_count);
  }
  return indices;
}

}  // namespace denoise::data
