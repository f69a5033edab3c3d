#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/extent.h"
#include "io/parsing.h"

// The PNG container format. OpenCV must decode an image to report its size, and discards its
// metadata. Functions that read throw InputError without the file name.
namespace denoise::io {

inline constexpr std::string_view kPngSignature = "\x89PNG\r\n\x1a\n";

struct PngHeader {
  enum ColorType : uint8_t { kGray = 0, kRgb = 2, kPalette = 3, kGrayAlpha = 4, kRgba = 6 };

  Extent extent;
  int bit_depth = 8;
  int color_type = kGray;

  [[nodiscard]] bool is_rgb() const { return color_type == kRgb || color_type == kRgba; }
};

struct PngChunk {
  std::string type;
  ByteRange data_range;
};

struct PngPaletteEntry {
  int gray_level = 0;  // -1 if the red, green and blue components differ
  int alpha = UINT8_MAX;
};

PngHeader read_png_header(const CheckedFile& file);

/// Lists the chunks up to and including the first one of type `last_type`.
std::vector<PngChunk> list_png_chunks(const CheckedFile& file, std::string_view last_type);

/// Reads the palette entries that an index of `bit_depth` bits can address.
std::vector<PngPaletteEntry> read_png_palette(const CheckedFile& file, int bit_depth);

/// Serializes a chunk: length, type, data and CRC-32.
std::string encode_png_chunk(std::string_view type, std::string_view data);

}  // namespace denoise::io
