#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "io/dicom/header.h"
#include "io/slice_reader.h"

namespace denoise::io {

/// Reads the frames of one DICOM file in their stored order, transposed and in Hounsfield units.
/// Thread-safe.
class DicomFileReader final : public SliceReader {
 public:
  explicit DicomFileReader(DicomHeader header) : header_(std::move(header)) {}

  [[nodiscard]] const DicomHeader& get_header() const { return header_; }

  /// Returns the decompressed 16-bit words of a frame, Rows x Columns, row-major.
  [[nodiscard]] std::vector<uint16_t> read_frame_words(int64_t frame_index) const;

  [[nodiscard]] int64_t get_slice_count() const override { return std::ssize(header_.frames); }
  [[nodiscard]] Extent get_extent() const override {
    return {header_.stored_extent.width, header_.stored_extent.height};
  }
  void read_region(int64_t index, const Rect& region, std::span<float> pixels) const override;
  [[nodiscard]] std::string describe_slice(int64_t index) const override;
  [[nodiscard]] Bytes get_workspace_bytes(int thread_count) const override;
  [[nodiscard]] Bytes get_index_bytes() const override;

 private:
  DicomHeader header_;
};

}  // namespace denoise::io
