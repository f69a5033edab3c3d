#include "data/transforms/value_map.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.h"
#include "data/statistics/image_statistics.h"
#include "io/forwarding_reader.h"
#include "platform/mapped_buffer.h"

namespace denoise::data {
namespace {

class NormalizingReader final : public io::ForwardingReader {
 public:
  NormalizingReader(std::shared_ptr<const io::SliceReader> source, const ValueMap& value_map)
      : ForwardingReader(std::move(source)), value_map_(value_map) {}

  void read_region(int64_t index, const Rect& region, std::span<float> pixels) const override {
    get_source().read_region(index, region, pixels);
    value_map_.normalize_pixels(pixels);
  }

 private:
  ValueMap value_map_;
};

}  // namespace

void ValueMap::normalize_pixels(std::span<float> pixels) const {
  if (low_ == 0 && high_ == 1) return;
  for (float& pixel : pixels) pixel = static_cast<float>(normalize(pixel));
  if (!is_hounsfield_) return;
  for (float& pixel : pixels) {
    pixel = std::isfinite(pixel) ? std::clamp(pixel, 0.0F, 1.0F) : pixel;
  }
}

void ValueMap::check_values(const io::SliceReader& stored_slices) const {
  constexpr int64_t kSampleSliceCount = 5;
  constexpr double kMaxMagnitude = 10;  // in normalized values; it admits standardized images
  platform::MappedBuffer buffer;
  double minimum = INFINITY;
  double maximum = -INFINITY;
  int64_t outlier_count = 0;
  int64_t pixel_count = 0;
  for (const int64_t index :
       select_sample_indices(stored_slices.get_slice_count(), kSampleSliceCount)) {
    const Rect region =
        io::compute_center_crop(stored_slices.get_slice_extent(index), kMaxCropSide);
    const std::span<float> pixels =
        buffer.reserve_floats(stored_slices.get_channel_count() * region.extent.get_pixel_count());
    io::read_finite_region(stored_slices, index, region, pixels);
    for (const double value : pixels) {
      minimum = std::min(minimum, value);
      maximum = std::max(maximum, value);
      outlier_count += std::abs(value - low_) > kMaxMagnitude * get_width() ? 1 : 0;
    }
    pixel_count += std::ssize(pixels);
  }
  // Up to 1% of outliers are attributed to hot pixels instead of a wrong unit.
  const bool exceeds_range = outlier_count * 100 > pixel_count;
  const bool is_already_normalized = maximum > minimum &&
                                     std::max(maximum, -minimum) < kMaxMagnitude &&
                                     get_width() > kMaxMagnitude * kMaxMagnitude;
  if (!exceeds_range && !is_already_normalized) return;
  throw InputError(
      "the slices sampled around {} have values from {:.5g} to {:.5g}, expected {:.5g} to {:.5g}; "
      "set `data.values` to hu for Hounsfield units, or to the stored values that map to 0 and 1, "
      "such as {:.5g}..{:.5g}",
      stored_slices.describe_slice(stored_slices.get_slice_count() / 2), minimum, maximum, low_,
      high_, minimum, maximum);
}

std::shared_ptr<const io::SliceReader> ValueMap::wrap_reader(
    std::shared_ptr<const io::SliceReader> stored_slices) const {
  return std::make_shared<NormalizingReader>(std::move(stored_slices), *this);
}

ValueRange ValueMap::get_range() const {
  if (is_hounsfield_) return {.kind = ValueRange::Kind::kHounsfield};
  return {ValueRange::Kind::kExplicit, low_, high_};
}

std::string ValueMap::get_description() const {
  return is_hounsfield_ ? fmt::format("{:.0f} to {:.0f} HU become 0 to 1, and the rest is clipped",
                                      low_, high_)
                        : fmt::format("stored {} to {} become 0 to 1", low_, high_);
}

}  // namespace denoise::data
