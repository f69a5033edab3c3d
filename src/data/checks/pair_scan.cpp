#include "data/checks/pair_scan.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/error.h"
#include "data/content_hash.h"
#include "data/parallel_read.h"
#include "data/statistics/image_statistics.h"

namespace denoise::data {
namespace {

bool is_constant(std::span<const float> pixels) {
  return std::ranges::adjacent_find(pixels, std::not_equal_to{}) == pixels.end();
}

/// Averaging over blocks removes most of the variance of noise, and little of that of structure.
bool has_structure(std::span<const float> pixels, Extent extent, double noise_rms) {
  const int min_side_length = std::min(extent.height, extent.width);
  if (min_side_length < kMinCropSide) return false;
  const Image block_means =
      downsample_image(pixels, extent, std::clamp(min_side_length / 8, 4, 16));
  const Moments moments = compute_moments(block_means, block_means);
  double square_sum = 0;
  for (const float pixel : pixels) square_sum += std::pow(pixel - moments.first_mean, 2);
  const double variance = square_sum / static_cast<double>(pixels.size());
  const double noise_variance = noise_rms * noise_rms;
  if (noise_variance > 0 && variance > 100 * noise_variance) return true;  // a fine texture
  return moments.first_variance > 0.25 * std::max(variance, noise_variance);
}

}  // namespace

void OutlierLimitEstimator::add_pair(std::span<const float> input, std::span<const float> target) {
  std::vector<float> values(input.begin(), input.end());
  values.insert(values.end(), target.begin(), target.end());
  const int64_t trimmed_count =
      std::max(std::ssize(values) / 1000, std::min<int64_t>(8, std::ssize(values) / 4));
  const auto select_rank = [&values](int64_t rank) {
    std::ranges::nth_element(values, values.begin() + rank);
    return values[rank];
  };
  const double trimmed_min = select_rank(trimmed_count);
  const double trimmed_max = select_rank(std::ssize(values) - 1 - trimmed_count);

  // Trimming removes the bright pixels of a sparse image, but `input` and `target` both have them.
  float common_min = INFINITY;
  float common_max = -INFINITY;
  for (size_t index = 0; index < input.size(); ++index) {
    common_min = std::min(common_min, std::max(input[index], target[index]));
    common_max = std::max(common_max, std::min(input[index], target[index]));
  }
  trimmed_range_widths_.push_back(trimmed_max - trimmed_min);
  common_range_widths_.push_back(common_max - common_min);
  magnitudes_.push_back(std::max<double>({-trimmed_min, trimmed_max, -common_min, common_max}));
}

OutlierLimits OutlierLimitEstimator::compute_outlier_limits() const {
  const double range_width = std::max(compute_quantile(trimmed_range_widths_, 0.5),
                                      compute_quantile(common_range_widths_, 1));
  // Without an estimate, the nominal range of 0 to 1 applies.
  return {
      .max_difference = static_cast<float>(4 * (range_width > 0 ? range_width : 1)),
      .max_magnitude = static_cast<float>(20 * std::max(1.0, compute_quantile(magnitudes_, 0.5)))};
}

void scan_pairs(const Dataset& dataset, double noise_rms) {
  const int channel_count = dataset.inputs->get_channel_count();
  const int64_t max_element_count = channel_count * dataset.inputs->get_extent().get_pixel_count();
  const std::vector<int64_t> indices = select_sample_indices(
      dataset.size(), std::max<int64_t>(1, kMaxScanPixelCount / max_element_count));
  read_in_parallel(
      std::ssize(indices), 2 * max_element_count,
      [&](int64_t sample_index, platform::MappedBuffer& buffer) {
        const int64_t index = indices[sample_index];
        const Extent extent = dataset.inputs->get_slice_extent(index);
        const int64_t element_count = channel_count * extent.get_pixel_count();
        const std::span<float> pixels = buffer.reserve_floats(2 * element_count);
        dataset.load_sample({index, {}, {}}, extent, pixels.first(element_count),
                            pixels.last(element_count));
        const std::span<float> input = io::get_channel(pixels, extent, 0);
        const std::span<float> target = io::get_channel(pixels, extent, channel_count);
        const bool is_target_constant = is_constant(target);
        if (is_target_constant == is_constant(input)) return;
        if (!has_structure(is_target_constant ? input : target, extent, noise_rms)) return;
        throw InputError(
            "{} is constant ({:g}), but its {}, {}, has structure; restore the missing data or "
            "remove the pair, {}",
            (is_target_constant ? dataset.targets : dataset.inputs)->describe_slice(index),
            (is_target_constant ? target : input).front(), is_target_constant ? "input" : "target",
            (is_target_constant ? dataset.inputs : dataset.targets)->describe_slice(index),
            kCheckPairsHint);
      });
}

}  // namespace denoise::data
