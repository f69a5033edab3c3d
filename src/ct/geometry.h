#pragma once

#include <numbers>

#include "core/extent.h"

// The parallel-beam geometry of LoDoPaB-CT. In pixel [i][j], i indexes x and j indexes y, so images
// are the transpose of the DICOM slice. The sinogram bin at detector position s is the line
// integral along x cos(angle) + y sin(angle) = s. Images and sinograms are row-major.
namespace denoise::ct {

inline constexpr int kImageSize = 362;  // pixels per side
inline constexpr int kAngleCount = 1000;
inline constexpr int kBinCount = 513;
inline constexpr Extent kImageExtent{kImageSize, kImageSize};
inline constexpr Extent kSinogramExtent{kAngleCount, kBinCount};

inline constexpr double kFieldWidth = 0.26;                                         // m
inline constexpr double kPixelWidth = kFieldWidth / kImageSize;                     // m
inline constexpr double kBinWidth = kFieldWidth * std::numbers::sqrt2 / kBinCount;  // m
inline constexpr double kCenterPixel = (kImageSize - 1) / 2.0;
inline constexpr int kCenterBin = kBinCount / 2;

/// Linear attenuation coefficient, in 1/m, of the normalized value 1.
inline constexpr double kMaxAttenuation = 81.35858;

/// Increase of the normalized value per Hounsfield unit.
inline constexpr double kValuePerHu = 0.01998 / kMaxAttenuation;

/// Returns the projection angle, in radians, of sinogram row `angle_index`.
constexpr double get_angle(int angle_index) {
  return (angle_index + 0.5) * std::numbers::pi / kAngleCount;
}

/// Converts Hounsfield units to a normalized value, without clipping to [0, 1].
constexpr double normalize_hu(double hu) { return 20 / kMaxAttenuation + hu * kValuePerHu; }

}  // namespace denoise::ct
