#pragma once

#include <span>

#include "core/bytes.h"
#include "ct/geometry.h"

namespace denoise::ct {

/// The memory that forward_project() allocates: eight zero-padded flips and rotations of the image.
inline constexpr Bytes kProjectorWorkspaceBytes =
    Bytes{sizeof(float)} * 8 * kImageSize * (kImageSize + 3);

/// Computes the line integrals of `image` [kImageSize, kImageSize] into `sinogram`
/// [kAngleCount, kBinCount], in meters times the image's unit. Thread-safe.
void forward_project(std::span<const float> image, std::span<float> sinogram);

}  // namespace denoise::ct
