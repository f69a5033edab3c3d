#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "io/slice_reader.h"

// Image statistics for the checks of pairs and splits. All functions are thread-safe.
namespace denoise::data {

/// The checks read at most this many rows and columns from the center of a slice.
inline constexpr int kMaxCropSide = 512;

/// The minimum height and width of a crop whose statistics are significant.
inline constexpr int kMinCropSide = 16;

struct Image {
  Extent extent;
  std::vector<float> pixels;  // row-major

  [[nodiscard]] float get_pixel(int y, int x) const {
    return pixels[int64_t{y} * extent.width + x];
  }
  [[nodiscard]] int get_min_side() const;
};

/// Throws InputError for a NaN or an infinity.
Image read_center_crop(const io::SliceReader& slices, int64_t index,
                       int max_crop_size = kMaxCropSide);

/// The means of `factor` x `factor` blocks. Incomplete blocks are dropped.
Image downsample_image(std::span<const float> pixels, Extent extent, int factor);
Image downsample_image(const Image& image, int factor);

/// A central crop, downsampled to at most 64 x 64 pixels to suppress its noise.
Image read_thumbnail(const io::SliceReader& slices, int64_t index, int crop_size = kMaxCropSide);

/// The joint moments of two images.
struct Moments {
  double first_mean = 0;
  double second_mean = 0;
  double first_variance = 0;
  double second_variance = 0;
  double covariance = 0;

  /// Returns the Pearson correlation, or 0 if either image is constant.
  [[nodiscard]] double compute_correlation() const;

  /// The variance of first - `gain` * second.
  [[nodiscard]] double compute_residual_variance(double gain = 1) const;
};

/// Compares `region` of `first` with the same region of `second`, translated by `shift`.
Moments compute_moments(const Image& first, const Image& second, const Rect& region, Offset shift);
Moments compute_moments(const Image& first, const Image& second);

/// The element of rank `fraction` * (size - 1), rounded; 0 if `values` is empty.
double compute_quantile(std::vector<double> values, double fraction);

/// At most `max_count` evenly spaced indices in [0, `size`), in ascending order.
std::vector<int64_t> select_sample_indices(int64_t size, int64_t max_count);

}  // namespace denoise::data
