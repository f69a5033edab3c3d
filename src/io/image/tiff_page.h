#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

#include "io/file.h"
#include "io/image/tiff_file.h"
#include "io/image/tiff_layout.h"

namespace denoise::io {

/// The approximate size of a band of uncompressed, contiguous rows.
inline constexpr Bytes kTiffRawBandBytes = 64 * kKiB;

/// Reads and writes the packed rows of one page. Uncompressed, contiguous data is accessed by file
/// offset, because libtiff cannot address the pages of a single-directory stack. libtiff decodes
/// and encodes all other data. Not thread-safe.
class TiffPage {
 public:
  /// `mode` is kRead or kUpdate. `layout` must outlive this object.
  TiffPage(const std::filesystem::path& path, const TiffLayout& layout, int64_t page_index,
           TiffFile::Mode mode);

  /// Returns the sample type, with the byte order that `read_rows` and `write_plane` use.
  [[nodiscard]] SampleType get_sample_type() const;

  /// Returns the first row of the band that contains `row_index`. A band is a strip or a row of
  /// tiles.
  [[nodiscard]] int find_band_start(int row_index) const;
  [[nodiscard]] int get_band_height() const { return band_height_; }

  /// Fills `rows` with rows of a plane, starting at `first_row_index`, which must start a band.
  void read_rows(int plane_index, int first_row_index, std::span<std::byte> rows) const;

  /// Writes all `rows` of plane `plane_index`. Every plane must be written before `commit`.
  void write_plane(int plane_index, std::span<const std::byte> rows) const;
  void commit();

 private:
  void disable_lossy_compression() const;

  template <typename Visitor>
  void visit_chunks(int plane_index, int first_row_index, int row_count,
                    const Visitor& visit) const;

  const TiffPixelFormat* format_;
  Bytes data_offset_;
  File file_;
  std::unique_ptr<TiffFile> tiff_;  // null for contiguous data
  int band_height_ = 1;
};

}  // namespace denoise::io
