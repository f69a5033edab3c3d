#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "io/deflate.h"
#include "io/nifti/header.h"
#include "io/nifti/slicing.h"
#include "io/quantize.h"

namespace denoise::io {

/// Reads the scaled values of a .nii or .nii.gz file, oriented by NiftiSlicing.
///
/// A block is the smallest range of the uncompressed file that contains a slice: the slice itself
/// if slices are contiguous. Otherwise it is all voxels, which stay in memory after the first read.
class NiftiReader final : public QuantizedReader {
 public:
  /// Reads only the header. Throws InputError, without the path.
  NiftiReader(std::filesystem::path path, AxisOrder axis_order);

  [[nodiscard]] int64_t get_slice_count() const override { return slicing_.get_slice_count(); }
  [[nodiscard]] Extent get_extent() const override { return slicing_.get_extent(); }
  void read_region(int64_t index, const Rect& region, std::span<float> pixels) const override;
  [[nodiscard]] std::string describe_slice(int64_t index) const override;
  [[nodiscard]] Bytes get_workspace_bytes(int thread_count) const override;
  [[nodiscard]] Bytes get_index_bytes() const override;
  void quantize_values(std::span<float> values) const override;

  [[nodiscard]] const NiftiHeader& get_header() const { return header_; }
  [[nodiscard]] const NiftiSlicing& get_slicing() const { return slicing_; }

  [[nodiscard]] ByteRange locate_block(int64_t slice_index) const;

  /// Reads a range of the uncompressed file.
  [[nodiscard]] std::vector<std::byte> read_bytes(ByteRange range) const;

  /// Stores `pixels` in `block`, which was read from this file. A pixel that equals the value read
  /// keeps its voxel, because a float cannot represent every stored value.
  void update_block(int64_t slice_index, std::span<const float> pixels,
                    std::span<std::byte> block) const;

 private:
  /// The index within its block of the first voxel of a row.
  [[nodiscard]] int64_t locate_row(int64_t slice_index, int64_t row) const;
  void decode_region(std::span<const std::byte> block, int64_t slice_index, const Rect& region,
                     std::span<float> pixels) const;
  [[nodiscard]] float scale_value(float stored_value) const;
  [[nodiscard]] float unscale_value(float value) const;

  std::filesystem::path path_;
  std::unique_ptr<const DeflateStream> deflate_stream_;  // null for an uncompressed file
  NiftiHeader header_;
  Bytes voxel_bytes_;  // of all voxels
  NiftiSlicing slicing_;
  mutable std::mutex mutex_;
  mutable std::vector<std::byte> resident_voxels_;  // immutable once it is not empty
};

}  // namespace denoise::io
