#pragma once

#include <span>

#include "core/extent.h"

namespace denoise::metrics {

/// The minimum height and width for which all four scales of VIF exist.
inline constexpr int kMinVifSide = 41;

/// VIF is not symmetric, and publications differ in which image is its reference. A value is NaN if
/// its reference is constant.
struct VifScores {
  double target_reference = 0;  // the definition of Sheikh and Bovik
  double image_reference = 0;   // the order of ldct-benchmark
};

/// Computes the pixel-domain visual information fidelity of two row-major images. The variance of
/// the visual noise is 2, so the result depends on the unit of the pixels. Returns NaNs if `extent`
/// is smaller than kMinVifSide. Allocates less than one image. Thread-safe.
VifScores compute_vif(std::span<const float> image, std::span<const float> target, Extent extent);

}  // namespace denoise::metrics
