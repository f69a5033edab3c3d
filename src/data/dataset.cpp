#include "data/dataset.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.h"

namespace denoise::data {
namespace {

void check_outliers(const Dataset& dataset, int64_t reader_index, const Rect& region,
                    std::span<const float> input, std::span<const float> target) {
  const OutlierLimits limits = *dataset.outlier_limits;
  for (int64_t index = 0; index < std::ssize(input); ++index) {
    const float input_magnitude = std::abs(input[index]);
    const float target_magnitude = std::abs(target[index]);
    const float max_difference =
        limits.max_difference + std::min(input_magnitude, target_magnitude);
    if (std::abs(input[index] - target[index]) <= max_difference &&
        std::max(input_magnitude, target_magnitude) <= limits.max_magnitude) {
      continue;
    }
    const auto& reader = input_magnitude >= target_magnitude ? dataset.inputs : dataset.targets;
    throw InputError(
        "{} has an outlier (hot pixel) at x={}, y={}: after `data.values` is applied, the input is "
        "{:g} and the target {:g}, expected a difference below {:.3g} and magnitudes below {:.3g}; "
        "repair or clip the pixel, {}",
        reader->describe_slice(reader_index), region.origin.x + index % region.extent.width,
        region.origin.y + index / region.extent.width % region.extent.height, input[index],
        target[index], max_difference, limits.max_magnitude, kCheckPairsHint);
  }
}

void orient_channel(std::span<float> image, Extent extent, Orientation orientation) {
  const int64_t width = extent.width;
  const auto get_row = [&](int64_t y) { return image.subspan(y * width, width); };
  if (orientation.flip_rows) {
    for (int y = 0; y < extent.height / 2; ++y) {
      std::ranges::swap_ranges(get_row(y), get_row(extent.height - 1 - y));
    }
  }
  if (orientation.flip_columns) {
    for (int y = 0; y < extent.height; ++y) std::ranges::reverse(get_row(y));
  }
  if (orientation.transpose) {
    for (int64_t y = 0; y < width; ++y) {
      for (int64_t x = 0; x < y; ++x) std::swap(image[y * width + x], image[x * width + y]);
    }
  }
}

}  // namespace

void apply_orientation(std::span<float> image, Extent extent, Orientation orientation) {
  for (int channel = 0; channel < io::count_channels(image, extent); ++channel) {
    orient_channel(io::get_channel(image, extent, channel), extent, orientation);
  }
}

int64_t Dataset::size() const {
  return subset.empty() ? inputs->get_slice_count() : std::ssize(subset);
}

Extent Dataset::get_slice_extent(int64_t slice_index) const {
  return inputs->get_slice_extent(get_reader_index(slice_index));
}

void Dataset::load_sample(const Sample& sample, Extent extent, std::span<float> input,
                          std::span<float> target) const {
  const int64_t reader_index = get_reader_index(sample.slice_index);
  const Rect region{sample.origin, extent};
  if (adjacency) {
    adjacency->read_stacked_slices(*inputs, reader_index, region, input);
  } else {
    io::read_finite_region(*inputs, reader_index, region, input);
  }
  io::read_finite_region(*targets, reader_index, region, target);
  if (outlier_limits) {
    const auto center_slice = input.subspan((input.size() - target.size()) / 2, target.size());
    check_outliers(*this, reader_index, region, center_slice, target);
  }
  apply_orientation(input, extent, sample.orientation);
  apply_orientation(target, extent, sample.orientation);
}

}  // namespace denoise::data
