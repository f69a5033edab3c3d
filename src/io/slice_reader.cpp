#include "io/slice_reader.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "platform/mapped_buffer.h"

namespace denoise::io {

Rect compute_center_crop(Extent extent, int max_side_length) {
  const Extent crop{std::min(max_side_length, extent.height),
                    std::min(max_side_length, extent.width)};
  return {{(extent.height - crop.height) / 2, (extent.width - crop.width) / 2}, crop};
}

void read_finite_region(const SliceReader& reader, int64_t index, const Rect& region,
                        std::span<float> pixels) {
  reader.read_region(index, region, pixels);
  int non_finite_count = 0;  // a count vectorizes; a search with an early exit does not
  for (const float value : pixels) non_finite_count += std::isfinite(value) ? 0 : 1;
  if (non_finite_count > 0) {
    throw InputError(
        "{} contains {} NaN or infinite values, expected none; repair it or download it again",
        reader.describe_slice(index), non_finite_count);
  }
}

void copy_region(std::span<const float> slice, Extent extent, const Rect& region,
                 std::span<float> pixels) {
  const int64_t width = region.extent.width;
  for (int channel = 0; channel < count_channels(pixels, region.extent); ++channel) {
    const std::span<const float> source = get_channel(slice, extent, channel);
    const std::span<float> destination = get_channel(pixels, region.extent, channel);
    for (int64_t y = 0; y < region.extent.height; ++y) {
      std::copy_n(&source[(region.origin.y + y) * extent.width + region.origin.x], width,
                  &destination[y * width]);
    }
  }
}

void read_cropped_slice(Extent extent, const Rect& region, std::span<float> pixels,
                        const std::function<void(std::span<float>)>& produce_slice) {
  if (region.extent == extent) {
    produce_slice(pixels);
    return;
  }
  // A nested call from `produce_slice` requests a full slice, so it does not use this buffer.
  thread_local platform::MappedBuffer buffer;
  const std::span<float> slice =
      buffer.reserve_floats(count_channels(pixels, region.extent) * extent.get_pixel_count());
  produce_slice(slice);
  copy_region(slice, extent, region, pixels);
}

}  // namespace denoise::io
