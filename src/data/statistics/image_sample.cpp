#include "data/statistics/image_sample.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "data/statistics/image_statistics.h"
#include "platform/mapped_buffer.h"

namespace denoise::data {
namespace {

constexpr int64_t kPixelsPerSlice = 8192;

/// An odd stride visits every column of an image whose width is a power of two.
int64_t compute_stride(int64_t pixel_count) { return (pixel_count / kPixelsPerSlice) | 1; }

float compute_median(std::span<float> values) {
  const auto median = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, median);
  return *median;
}

/// The robust standard deviation of the mixed difference of four pixels. They are two pixels apart,
/// because the noise of adjacent CT pixels is correlated. Uses the brighter half of the intensity
/// distribution, since air has less noise than tissue, and ignores saturated pixels.
std::optional<double> estimate_noise_stddev(std::span<const float> pixels, Extent extent) {
  constexpr int64_t kLag = 2;
  constexpr size_t kMinDifferenceCount = 16;
  constexpr double kMedianPerStddev = 2 * 0.6745;  // of the absolute sum of four normal variables
  const auto [minimum, maximum] = std::ranges::minmax(pixels);
  const double mean = std::accumulate(pixels.begin(), pixels.end(), 0.0) / std::ssize(pixels);
  const int64_t row_offset = kLag * extent.width;
  const int64_t stride = compute_stride(extent.get_pixel_count());
  std::vector<float> differences;
  for (int64_t index = 0; index + row_offset + kLag < extent.get_pixel_count(); index += stride) {
    if (index % extent.width + kLag >= extent.width) continue;
    const float top_left = pixels[index];
    const float top_right = pixels[index + kLag];
    const float bottom_left = pixels[index + row_offset];
    const float bottom_right = pixels[index + row_offset + kLag];
    const bool is_saturated =
        std::min({top_left, top_right, bottom_left, bottom_right}) == minimum ||
        std::max({top_left, top_right, bottom_left, bottom_right}) == maximum;
    if (!is_saturated && top_left + top_right + bottom_left + bottom_right >= 4 * mean)
      differences.push_back(std::abs(top_left - top_right - bottom_left + bottom_right));
  }
  if (differences.size() < kMinDifferenceCount) return std::nullopt;
  return compute_median(differences) / kMedianPerStddev;
}

}  // namespace

double ImageSample::get_quantile(double fraction) const {
  return values[std::lround(fraction * static_cast<double>(values.size() - 1))];
}

double ImageSample::get_fraction(double low, double high) const {
  const auto value_count =
      std::ranges::upper_bound(values, high) - std::ranges::lower_bound(values, low);
  return static_cast<double>(value_count) / static_cast<double>(values.size());
}

double ImageSample::estimate_quantization_step() const {
  std::vector<float> value_differences;
  for (size_t index = 1; index < values.size(); ++index) {
    if (values[index] > values[index - 1])
      value_differences.push_back(values[index] - values[index - 1]);
  }
  const bool has_repeated_values = 2 * value_differences.size() < values.size();
  return has_repeated_values && !value_differences.empty() ? compute_median(value_differences) : 0;
}

ImageSample sample_images(const io::SliceReader& images, int64_t max_slice_count,
                          std::span<const int32_t> subset) {
  const int64_t total_slice_count = subset.empty() ? images.get_slice_count() : std::ssize(subset);
  ImageSample sample{.values = {}, .noise_levels = {}, .extent = images.get_extent()};
  platform::MappedBuffer buffer;
  for (const int64_t sample_index : select_sample_indices(total_slice_count, max_slice_count)) {
    const int64_t slice_index = subset.empty() ? sample_index : subset[sample_index];
    const Rect region = io::compute_center_crop(images.get_slice_extent(slice_index), kMaxCropSide);
    const std::span<float> pixels = buffer.reserve_floats(region.extent.get_pixel_count());
    io::read_finite_region(images, slice_index, region, pixels);
    const int64_t stride = compute_stride(std::ssize(pixels));
    for (int64_t index = 0; index < std::ssize(pixels); index += stride) {
      sample.values.push_back(pixels[index]);
    }
    if (const auto noise_stddev = estimate_noise_stddev(pixels, region.extent)) {
      sample.noise_levels.push_back(*noise_stddev);
    }
  }
  std::ranges::sort(sample.values);
  std::ranges::sort(sample.noise_levels);
  return sample;
}

}  // namespace denoise::data
