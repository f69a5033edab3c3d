#include "ct/projector.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "ct/geometry.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ct/projector.cpp"
#include <hwy/foreach_target.h>  // must precede highway.h
#include <hwy/highway.h>

// Joseph's method: each ray sums one linearly interpolated sample per line of pixels. The vector
// lanes contain the eight flips and rotations of the image, so only half of the rays of the angles
// below 45 degrees are traced.
HWY_BEFORE_NAMESPACE();
namespace denoise::ct::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kSymmetryCount = 8;
constexpr hn::CappedTag<float, kSymmetryCount> kFloatTag;
constexpr int64_t kLaneCount = hn::MaxLanes(kFloatTag);
constexpr int kOctantAngleCount = kAngleCount / 4;
constexpr int64_t kRayCount = kCenterBin + 1;
constexpr int64_t kPaddedLineSize = kImageSize + 3;  // one leading and two trailing zeros
static_assert(kImageSize * kPaddedLineSize * kSymmetryCount * sizeof(float) ==
              kProjectorWorkspaceBytes);

// LoDoPaB-CT upsamples images to 1000 x 1000 before projection. The width is in original pixels.
constexpr double kUpsampledPixelWidth = kImageSize / 1000.0;

/// Returns the flips and rotations of `image`, indexed as [j][i + 1][symmetry].
std::vector<float> pack_symmetries(const float* image) {
  std::vector<float> packed_images(kImageSize * kPaddedLineSize * kSymmetryCount);
  const auto get_pixel = [image](int64_t i, int64_t j) { return image[i * kImageSize + j]; };
  for (int64_t j = 0; j < kImageSize; ++j) {
    for (int64_t i = 0; i < kImageSize; ++i) {
      const int64_t flipped_i = kImageSize - 1 - i;
      const int64_t flipped_j = kImageSize - 1 - j;
      const std::array values{get_pixel(i, j),
                              get_pixel(j, i),
                              get_pixel(flipped_j, i),
                              get_pixel(flipped_i, j),
                              get_pixel(flipped_i, flipped_j),
                              get_pixel(flipped_j, flipped_i),
                              get_pixel(j, flipped_i),
                              get_pixel(i, flipped_j)};
      std::ranges::copy(values, &packed_images[(j * kPaddedLineSize + i + 1) * kSymmetryCount]);
    }
  }
  return packed_images;
}

/// Adds the samples of `line` to `sums`. Ray r intersects the line at `start` + r * `step`.
void accumulate_line(const float* line, double start, double step, float* sums) {
  const auto first_ray_index = std::max<int64_t>(0, std::llround(std::ceil(-start / step)));
  const auto end_ray_index =
      std::min<int64_t>(kRayCount, std::llround(std::ceil((kImageSize + 1 - start) / step)));
  // In 32.32 fixed point, the high word is the pixel index and the low word is the weight.
  constexpr double kFixedPointScale = 0x1p32;
  const auto increment = static_cast<uint64_t>(step * kFixedPointScale);
  auto position = static_cast<uint64_t>(
      std::max(0.0, start + static_cast<double>(first_ray_index) * step) * kFixedPointScale);
  for (int64_t ray_index = first_ray_index; ray_index < end_ray_index;
       ++ray_index, position += increment) {
    const float* pixels = line + (position >> 32U) * kSymmetryCount;
    const auto weight =
        hn::Set(kFloatTag, static_cast<float>(static_cast<uint32_t>(position)) * 0x1p-32F);
    for (int64_t symmetry_index = 0; symmetry_index < kSymmetryCount;
         symmetry_index += kLaneCount) {
      const auto left = hn::LoadU(kFloatTag, pixels + symmetry_index);
      const auto right = hn::LoadU(kFloatTag, pixels + kSymmetryCount + symmetry_index);
      float* sum = sums + ray_index * kSymmetryCount + symmetry_index;
      hn::StoreU(hn::MulAdd(hn::Sub(right, left), weight, hn::Add(hn::LoadU(kFloatTag, sum), left)),
                 kFloatTag, sum);
    }
  }
}

/// Corrects the two boundary samples of `line`. Linear interpolation tapers the image over one
/// pixel, whereas the field of view has a sharp edge: a ray that moves `lateral_shift` pixels per
/// line is inside it for only a fraction of that distance.
void correct_boundary_samples(const float* line, double start, double step, double lateral_shift,
                              float* sums) {
  for (const int boundary_index : {0, 1}) {
    const double padding_position = boundary_index == 0 ? 0 : kImageSize + 1;
    const double ray_index = boundary_index == 0 ? std::ceil(-start / step)
                                                 : std::ceil((padding_position - start) / step) - 1;
    const double distance = std::abs(start + ray_index * step - padding_position);
    if (ray_index < 0 || ray_index >= kRayCount || distance >= 1) continue;
    const auto correction =
        static_cast<float>(std::clamp((distance - 0.5) / lateral_shift + 0.5, 0.0, 1.0) - distance);
    const float* pixels = line + (boundary_index == 0 ? 1 : kImageSize) * kSymmetryCount;
    for (int64_t symmetry_index = 0; symmetry_index < kSymmetryCount; ++symmetry_index) {
      sums[static_cast<int64_t>(ray_index) * kSymmetryCount + symmetry_index] +=
          correction * pixels[symmetry_index];
    }
  }
}

/// Joseph's method interpolates only along lines of pixels. LoDoPaB-CT also interpolates across
/// lines when upsampling, and between upsampled pixels when projecting. This blur adds the variance
/// of those two triangle kernels; without it, FBP scores 0.1 dB higher than on the published data.
void blur_row(float* row, double cosine) {
  const double cosine_squared = cosine * cosine;
  const double variance =  // in pixels^2
      (1 - cosine_squared + cosine_squared * kUpsampledPixelWidth * kUpsampledPixelWidth) / 6;
  const auto weight = static_cast<float>(variance * std::pow(kPixelWidth / kBinWidth, 2) / 2);
  std::array<float, kBinCount + 2> padded_row{};
  std::copy_n(row, kBinCount, padded_row.begin() + 1);
  for (int bin_index = 0; bin_index < kBinCount; ++bin_index) {
    row[bin_index] += weight * (padded_row[bin_index] + padded_row[bin_index + 2] -
                                2 * padded_row[bin_index + 1]);
  }
}

void forward_project_simd(const float* image, float* sinogram) {
  const std::vector<float> packed_images = pack_symmetries(image);
  for (int64_t angle_index = 0; angle_index < kOctantAngleCount; ++angle_index) {
    const double cosine = std::cos(get_angle(static_cast<int>(angle_index)));
    const double slope = std::tan(get_angle(static_cast<int>(angle_index)));
    const double step = kBinWidth / kPixelWidth / cosine;
    alignas(64) std::array<float, kRayCount * kSymmetryCount> sums{};
    for (int j = 0; j < kImageSize; ++j) {
      const float* line = &packed_images[j * kPaddedLineSize * kSymmetryCount];
      const double start = kCenterPixel + 1 - (j - kCenterPixel) * slope;
      accumulate_line(line, start, step, sums.data());
      correct_boundary_samples(line, start, step, std::max(slope, kUpsampledPixelWidth),
                               sums.data());
    }

    const auto path_length = static_cast<float>(kPixelWidth / cosine);  // m per line
    const std::array sinogram_rows{angle_index, kAngleCount / 2 - 1 - angle_index,
                                   kAngleCount / 2 + angle_index, kAngleCount - 1 - angle_index};
    for (int symmetry_index = 0; symmetry_index < 4; ++symmetry_index) {
      float* center = sinogram + sinogram_rows[symmetry_index] * kBinCount + kCenterBin;
      for (int64_t ray_index = 0; ray_index < kRayCount; ++ray_index) {
        center[-ray_index] = path_length * sums[ray_index * kSymmetryCount + symmetry_index + 4];
        center[ray_index] = path_length * sums[ray_index * kSymmetryCount + symmetry_index];
      }
      blur_row(center - kCenterBin, cosine);
    }
  }
}

}  // namespace
}  // namespace denoise::ct::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace denoise::ct {

HWY_EXPORT(forward_project_simd);

void forward_project(std::span<const float> image, std::span<float> sinogram) {
  HWY_DYNAMIC_DISPATCH(forward_project_simd)(image.data(), sinogram.data());
}

}  // namespace denoise::ct
#endif
