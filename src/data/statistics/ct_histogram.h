#pragma once

#include "data/statistics/image_sample.h"
#include "data/transforms/value_map.h"

// Classifies CT images by the histogram of an ImageSample. All functions are thread-safe.
namespace denoise::data {

/// Scanners pad the area outside the field of view with at most this HU; noise is always above it.
inline constexpr double kMaxPaddingHu = -1999;

/// A linear map from Hounsfield units to other values. The default is LoDoPaB-CT's.
struct HuScale {
  HuScale();
  HuScale(double intercept, double slope) : water_value(intercept), value_per_hu(slope) {}

  /// Maps Hounsfield units to normalized values, for a `map` whose stored values are HU.
  explicit HuScale(const ValueMap& map);

  [[nodiscard]] double to_value(double hu) const { return water_value + hu * value_per_hu; }
  [[nodiscard]] double to_hu(double value) const { return (value - water_value) / value_per_hu; }

  /// Converts a scale of normalized values to a scale of the stored values of `map`.
  [[nodiscard]] HuScale to_stored(const ValueMap& map) const;

  double water_value;  // the value of 0 HU
  double value_per_hu;
};

/// Whether the sample consists mostly of air and a soft-tissue peak at 0 HU.
bool has_soft_tissue_peak(const ImageSample& sample, const HuScale& scale);

/// Whether soft tissue has the HU of bone under `scale`, which indicates a wrong offset or window.
bool has_soft_tissue_hu_offset(const ImageSample& sample, const HuScale& scale);

/// Whether `sample` has the properties of a scanner's export: an extent of 512 x 512, or two of the
/// following: clipping at the minimum or padding, integer HU, and an extent larger than
/// LoDoPaB-CT's. An FBP is not clipped; its noise extends below -1000 HU.
bool is_scanner_image(const ImageSample& sample, const HuScale& scale);

}  // namespace denoise::data
