#include "ct/back_projector.h"

#include <algorithm>
#include <array>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ct/back_projector.cpp"
#include <hwy/foreach_target.h>  // must precede highway.h
#include <hwy/highway.h>

// The implementation uses two properties of the geometry:
// - The pixel grid is symmetric under the angles a, 90 - a, 90 + a and 180 - a degrees. One set of
//   bin indices and weights applies to four sinogram rows, with one accumulator image per symmetry.
// - Below 45 degrees, two rows of N pixels project onto fewer than N bins, so a load and a shuffle
//   replace each gather.
HWY_BEFORE_NAMESPACE();
namespace denoise::ct::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<float, 16> kFloatTag;
constexpr hn::RebindToSigned<decltype(kFloatTag)> kIntTag;
using Vector = hn::Vec<decltype(kFloatTag)>;

constexpr int64_t kLaneCount = hn::MaxLanes(kFloatTag);
constexpr int kBlockRowCount = 2;  // image rows accumulated in registers
constexpr int kSymmetryCount = 4;
constexpr int kAccumulatorCount = kBlockRowCount * kSymmetryCount;
constexpr int kOctantAngleCount = kAngleCount / kSymmetryCount;
constexpr int kGroupSize = 25;        // angles whose rows stay cached during a pass over the image
constexpr int kPaddedGroupSize = 32;  // kGroupSize rounded up to a multiple of the vector width
static_assert(kImageSize % kBlockRowCount == 0 && kOctantAngleCount % kGroupSize == 0);

/// kGroupSize consecutive angles. At angle k, pixel [i][j] projects onto the fractional bin
/// origin[k] + i * row_step[k] + j * column_step[k].
struct AngleGroup {
  explicit AngleGroup(int first_index) : first_angle_index(first_index) {
    for (int k = 0; k < kGroupSize; ++k) {
      const double cosine = std::cos(get_angle(first_angle_index + k)) * kPixelWidth / kBinWidth;
      const double sine = std::sin(get_angle(first_angle_index + k)) * kPixelWidth / kBinWidth;
      origin[k] = static_cast<float>(kCenterBin - kCenterPixel * (cosine + sine));
      row_step[k] = static_cast<float>(cosine);
      column_step[k] = static_cast<float>(sine);
    }
  }

  /// Returns, per angle, the lowest bin that the block starting at pixel [i][j] reads. The margin
  /// of 0.01 bins allows for rounding error.
  [[nodiscard]] std::array<int32_t, kPaddedGroupSize> compute_base_bins(float i, float j) const {
    std::array<int32_t, kPaddedGroupSize> bins{};
    for (int k = 0; k < kPaddedGroupSize; ++k) {
      bins[k] = static_cast<int32_t>(origin[k] + i * row_step[k] + j * column_step[k] - 0.01F);
    }
    return bins;
  }

  int first_angle_index;
  std::array<float, kPaddedGroupSize> origin{};
  std::array<float, kPaddedGroupSize> row_step{};
  std::array<float, kPaddedGroupSize> column_step{};
};

/// Returns bins[indices + offset] for `offset` 0 or 1. With at least eight lanes, both offsets use
/// the same load.
HWY_INLINE Vector gather_bins(const float* bins, hn::Vec<decltype(kIntTag)> indices, int offset) {
  if constexpr (kLaneCount < 4) return hn::GatherIndex(kFloatTag, bins + offset, indices);
  if constexpr (kLaneCount < 8) {
    bins += offset;
  } else {
    indices = hn::Add(indices, hn::Set(kIntTag, offset));
  }
  return hn::TableLookupLanes(hn::LoadU(kFloatTag, bins), hn::IndicesFromVec(kFloatTag, indices));
}

/// Accumulates `group` into `strip` [kImageSize, kSymmetryCount, kLaneCount], the image columns
/// from `first_column`.
void accumulate_strip(const float* filtered_sinogram, const AngleGroup& group, int64_t first_column,
                      float* strip) {
  Vector top_positions[kGroupSize];  // NOLINT(*-c-arrays): std::array drops the vector alignment
  for (int k = 0; k < kGroupSize; ++k) {
    top_positions[k] =
        hn::MulAdd(hn::Iota(kFloatTag, static_cast<float>(first_column)),
                   hn::Set(kFloatTag, group.column_step[k]), hn::Set(kFloatTag, group.origin[k]));
  }
  for (int first_row = 0; first_row < kImageSize;
       first_row += kBlockRowCount, strip += kLaneCount * kAccumulatorCount) {
    Vector sums[kAccumulatorCount];  // NOLINT(*-c-arrays)
    for (int n = 0; n < kAccumulatorCount; ++n) {
      sums[n] = hn::Load(kFloatTag, strip + n * kLaneCount);
    }
    const auto base_bins =
        group.compute_base_bins(static_cast<float>(first_row), static_cast<float>(first_column));

    for (int k = 0; k < kGroupSize; ++k) {
      const int angle_index = group.first_angle_index + k;
      const std::array<int64_t, kSymmetryCount> sinogram_rows{
          angle_index, 2 * kOctantAngleCount - 1 - angle_index, 2 * kOctantAngleCount + angle_index,
          kAngleCount - 1 - angle_index};
      const int32_t base_bin = base_bins[k];
      for (int row = 0; row < kBlockRowCount; ++row) {
        const Vector position = hn::MulAdd(hn::Set(kFloatTag, static_cast<float>(first_row + row)),
                                           hn::Set(kFloatTag, group.row_step[k]), top_positions[k]);
        const auto left_bin = hn::ConvertTo(kIntTag, position);
        const auto indices = hn::Sub(left_bin, hn::Set(kIntTag, base_bin));
        const Vector right_weight = hn::Sub(position, hn::ConvertTo(kFloatTag, left_bin));
        const Vector left_weight = hn::Sub(hn::Set(kFloatTag, 1.0F), right_weight);
        for (int symmetry = 0; symmetry < kSymmetryCount; ++symmetry) {
          const float* bins =
              filtered_sinogram + sinogram_rows[symmetry] * kFilteredRowStride + base_bin;
          Vector& sum = sums[row * kSymmetryCount + symmetry];
          sum = hn::MulAdd(gather_bins(bins, indices, 0), left_weight, sum);
          sum = hn::MulAdd(gather_bins(bins, indices, 1), right_weight, sum);
        }
      }
    }
    for (int n = 0; n < kAccumulatorCount; ++n) {
      hn::Store(sums[n], kFloatTag, strip + n * kLaneCount);
    }
  }
}

void back_project_simd(const float* filtered_sinogram, float* image, float* strips) {
  std::fill_n(strips, kBackProjectorWorkspaceSize, 0.0F);
  for (int angle_index = 0; angle_index < kOctantAngleCount; angle_index += kGroupSize) {
    const AngleGroup group(angle_index);
    for (int64_t column = 0; column < kImageSize; column += kLaneCount) {
      accumulate_strip(filtered_sinogram, group, column,
                       strips + column * kImageSize * kSymmetryCount);
    }
  }

  const auto get_sum = [strips](size_t symmetry, size_t i, size_t j) {
    return strips[((j / kLaneCount * kImageSize + i) * kSymmetryCount + symmetry) * kLaneCount +
                  j % kLaneCount];
  };
  for (size_t i = 0; i < kImageSize; ++i) {
    const size_t flipped_i = kImageSize - 1 - i;
    for (size_t j = 0; j < kImageSize; ++j) {
      image[i * kImageSize + j] =
          get_sum(0, i, j) + get_sum(1, j, i) + get_sum(2, j, flipped_i) + get_sum(3, flipped_i, j);
    }
  }
}

}  // namespace
}  // namespace denoise::ct::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace denoise::ct {

HWY_EXPORT(back_project_simd);

void back_project(std::span<const float> filtered_sinogram, std::span<float> image,
                  std::span<float> workspace) {
  HWY_DYNAMIC_DISPATCH(back_project_simd)(filtered_sinogram.data(), image.data(), workspace.data());
}

}  // namespace denoise::ct
#endif
