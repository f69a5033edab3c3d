#pragma once

#include <cstdint>
#include <span>

#include "core/bytes.h"
#include "ct/geometry.h"

namespace denoise::ct {

/// Row stride, in floats, of a filtered sinogram. Vector loads read the padding after the last bin,
/// but its values do not affect the result.
inline constexpr int kFilteredRowStride = 544;

/// Workspace size in floats: four images, stored in strips of the maximum vector width.
inline constexpr int64_t kBackProjectorWorkspaceSize = round_up(kImageSize, 16) * kImageSize * 4;

/// Sets each pixel of `image` [kImageSize, kImageSize] to the sum over all angles of the linearly
/// interpolated rows of `filtered_sinogram` [kAngleCount, kFilteredRowStride]. `workspace` is
/// aligned to 64 bytes. Thread-safe for distinct workspaces.
void back_project(std::span<const float> filtered_sinogram, std::span<float> image,
                  std::span<float> workspace);

}  // namespace denoise::ct
