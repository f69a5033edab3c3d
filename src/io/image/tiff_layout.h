#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "core/bytes.h"
#include "core/extent.h"
#include "io/samples.h"

// The pixel format of a TIFF file and the locations of its slices.
namespace denoise::io {

/// The pixel format, which must be the same in all image pages of a file.
struct TiffPixelFormat {
  Extent extent;
  SampleType sample_type;  // in the file's byte order
  int samples_per_pixel = 1;
  bool is_planar = false;  // each sample is stored in a separate plane

  /// The index of the first sample of each slice in a page. Alpha samples are excluded.
  std::vector<int> slice_sample_indices{};
  int samples_per_slice = 1;  // 3 for RGB

  /// The gray level of each palette index. Empty unless the palette is gray and not a linear ramp.
  std::vector<float> gray_levels{};

  bool operator==(const TiffPixelFormat&) const = default;

  [[nodiscard]] int get_plane_count() const { return is_planar ? samples_per_pixel : 1; }
  [[nodiscard]] int get_sample_stride() const { return is_planar ? 1 : samples_per_pixel; }
  [[nodiscard]] int get_plane_index(int sample_index) const { return is_planar ? sample_index : 0; }
  [[nodiscard]] Bytes get_row_bytes() const {
    return ceil_div(int64_t{extent.width} * get_sample_stride() * sample_type.bit_depth, 8);
  }
  [[nodiscard]] Bytes get_plane_bytes() const { return extent.height * get_row_bytes(); }
};

struct TiffPageLocation {
  Bytes directory_offset = 0;  // 0 for all but the first page of a single-directory stack
  Bytes data_offset = 0;       // 0 unless the pixels are uncompressed and contiguous
};

struct TiffLayout {
  TiffPixelFormat format;
  std::vector<TiffPageLocation> pages;
  int64_t skipped_page_count = 0;  // thumbnails, pyramid levels and masks
  Bytes max_chunk_bytes = 0;  // of a decoded strip or tile, over the pages that libtiff decodes
  Bytes max_band_bytes = 0;   // of a strip or a row of tiles, over the same pages

  /// ImageJ's linear calibration: value = intercept + slope * sample.
  double intercept = 0;
  double slope = 1;

  /// Whether tifffile wrote an array without axis labels, whose pages may not be its slices.
  bool is_unlabeled_array = false;

  [[nodiscard]] bool is_calibrated() const { return intercept != 0 || slope != 1; }
  [[nodiscard]] int64_t get_slice_count() const {
    return std::ssize(pages) * std::ssize(format.slice_sample_indices);
  }

  /// Applies the gray palette and the calibration, in place.
  void convert_to_values(std::span<float> samples) const;

  /// The inverse of convert_to_values, without rounding to the sample type.
  [[nodiscard]] float convert_to_sample(float value) const;
};

/// Reads all directories but no pixel data. Throws InputError without the path. Thread-safe.
TiffLayout read_tiff_layout(const std::filesystem::path& path);

}  // namespace denoise::io
