#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "core/extent.h"

// Full-reference image quality metrics. `image` and `target` are [channels, height, width] and have
// equal sizes. All channels have one data range. The functions are thread-safe.
namespace denoise::metrics {

/// The data range (peak value) that normalizes PSNR and SSIM.
enum class DataRange : uint8_t {
  kPerSlice,  // max(target) - min(target), as in the LoDoPaB-CT papers
  kUnit,      // 1
};

struct ImageQuality {
  double psnr = 0;  // dB
  double ssim = 0;
};

/// Returns the PSNR in dB, or std::nullopt if the data range is 0 (a constant `target` with
/// DataRange::kPerSlice).
std::optional<double> compute_psnr(std::span<const float> image, std::span<const float> target,
                                   DataRange data_range = DataRange::kPerSlice);

/// Returns the PSNR and the SSIM (uniform 7 x 7 window; the mean over channels), or std::nullopt if
/// the data range is 0. Allocates four image rows. Throws InputError if `extent` is smaller than
/// the window.
std::optional<ImageQuality> compute_image_quality(std::span<const float> image,
                                                  std::span<const float> target, Extent extent,
                                                  DataRange data_range = DataRange::kPerSlice);

}  // namespace denoise::metrics
