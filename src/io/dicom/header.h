#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/extent.h"
#include "io/parsing.h"

namespace denoise::io {

/// The layout of a stored value, an integer, within a 16-bit word.
struct DicomPixelEncoding {
  int bit_depth = 16;  // Bits Stored
  int bit_offset = 0;  // of the least significant stored bit
  bool is_signed = false;

  // The inclusive range of stored values that mark pixels outside the scan. Empty by default.
  int min_padding_value = 1;
  int max_padding_value = 0;

  [[nodiscard]] int get_min_value() const { return is_signed ? -(1 << (bit_depth - 1)) : 0; }
  [[nodiscard]] int get_max_value() const { return get_min_value() + (1 << bit_depth) - 1; }
  [[nodiscard]] int unpack_value(uint16_t word) const {
    return (((word >> bit_offset) - get_min_value()) & ((1 << bit_depth) - 1)) + get_min_value();
  }
  [[nodiscard]] uint16_t pack_value(int value) const {
    return static_cast<uint16_t>(value << bit_offset);
  }
  [[nodiscard]] bool is_padding(int value) const {
    return value >= min_padding_value && value <= max_padding_value;
  }
};

struct DicomFrame {
  double slope = 1;  // HU = slope * stored value + intercept
  double intercept = 0;
  std::optional<std::array<double, 3>> position;  // patient coordinates of the first pixel, in mm
  double slice_location = 0;  // the projection of `position` onto the frame's normal, in mm
};

/// Sorts slices at the same position: Acquisition Number, Instance Number, Temporal Position
/// Identifier, Trigger Time, Acquisition Date, Acquisition Time and KVP.
using DicomAcquisitionKey = std::array<double, 7>;

/// The attributes of one CT file, and the location of its pixel data.
struct DicomHeader {
  std::filesystem::path path;
  std::string series_uid;
  std::string patient_id;
  std::string patient_name;
  double instance_number = 0;
  DicomAcquisitionKey acquisition_key{};
  bool is_secondary_capture = false;
  Extent stored_extent;  // Rows x Columns
  DicomPixelEncoding encoding;
  std::vector<DicomFrame> frames;
  std::string unit_warning;  // why the values may not be Hounsfield units; empty if they are

  std::optional<Bytes> raw_data_offset;    // set if the pixel data needs no decoding
  std::string transfer_syntax_uid;         // set for encapsulated pixel data
  std::vector<ByteRange> frame_fragments;  // set for multi-frame files with one fragment per frame
};

/// The type of a DICOM file that contains no CT slices, for the log.
using DicomSkipReason = std::string_view;
inline constexpr DicomSkipReason kSecondaryCaptureReason = "DICOM dose screen or secondary capture";

/// Throws InputError for a corrupt file and for an image that is not in Hounsfield units.
/// Thread-safe.
std::variant<DicomHeader, DicomSkipReason> read_dicom_header(const std::filesystem::path& path);

}  // namespace denoise::io
