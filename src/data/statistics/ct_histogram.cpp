#include "data/statistics/ct_histogram.h"

#include <algorithm>
#include <cmath>

#include "ct/geometry.h"

namespace denoise::data {
namespace {

/// Returns the fraction of the non-padding pixels with a value in [`low_hu`, `high_hu`].
double get_hu_fraction(const ImageSample& sample, const HuScale& scale, double low_hu,
                       double high_hu) {
  const double unpadded_fraction = sample.get_fraction(scale.to_value(kMaxPaddingHu), INFINITY);
  const double fraction = sample.get_fraction(scale.to_value(low_hu), scale.to_value(high_hu));
  return unpadded_fraction > 0 ? fraction / unpadded_fraction : 0;
}

}  // namespace

HuScale HuScale::to_stored(const ValueMap& map) const {
  return {map.denormalize(water_value), value_per_hu * map.get_width()};
}

bool has_soft_tissue_peak(const ImageSample& sample, const HuScale& scale) {
  const auto get_fraction = [&](double low_hu, double high_hu) {
    return get_hu_fraction(sample, scale, low_hu, high_hu);
  };
  const double tissue_fraction = get_fraction(-150, 150);
  const double adjacent_range_fraction = std::max(get_fraction(-550, -250), get_fraction(300, 600));
  return tissue_fraction > 0.03 && tissue_fraction > 2 * adjacent_range_fraction &&
         tissue_fraction + get_fraction(-1200, -700) > 0.6 &&
         !has_soft_tissue_hu_offset(sample, scale);
}

bool has_soft_tissue_hu_offset(const ImageSample& sample, const HuScale& scale) {
  const auto get_fraction = [&](double low_hu, double high_hu) {
    return get_hu_fraction(sample, scale, low_hu, high_hu);
  };
  const double high_hu_fraction = get_fraction(400, INFINITY);
  // With an offset of 1000 or 1024, soft tissue is a peak near 1000 HU, and air has the value of
  // water, but without the negative half of its noise.
  const bool has_offset_peak = get_fraction(kMaxPaddingHu, -500) < 0.002 &&
                               high_hu_fraction > 0.02 &&
                               get_fraction(850, 1200) > 0.5 * high_hu_fraction;
  const bool has_offset_minimum =
      get_fraction(kMaxPaddingHu, -0.5) < 0.002 && high_hu_fraction > 0.005;
  return has_offset_peak || has_offset_minimum ||
         (high_hu_fraction > 0.15 && high_hu_fraction > 2 * get_fraction(-300, 300));
}

bool is_scanner_image(const ImageSample& sample, const HuScale& scale) {
  const double minimum = sample.values.front();
  const double minimum_hu = scale.to_hu(minimum);
  const bool is_clipped_at_minimum = sample.get_fraction(minimum, minimum) > 0.005;
  // Min-max normalization of an image scales a step of 1 HU by 0.5 to 2.
  const double step_hu = sample.estimate_quantization_step() / scale.value_per_hu;
  const bool is_integer_hu = step_hu > 0.4 && step_hu < 2.5;
  constexpr Extent kScannerExtent{512, 512};
  if (std::min(sample.extent.height, sample.extent.width) > ct::kImageSize) {
    return is_clipped_at_minimum || is_integer_hu || sample.extent == kScannerExtent;
  }
  return is_integer_hu &&
         (is_clipped_at_minimum || minimum_hu > -1025 || minimum_hu <= kMaxPaddingHu);
}

}  // namespace denoise::data
