#include "io/image/png_chunks.h"

#include <algorithm>

#include "io/array_layout.h"
#include "io/deflate.h"

namespace denoise::io {

std::vector<PngChunk> list_png_chunks(const CheckedFile& file, std::string_view last_type) {
  constexpr Bytes kPrefixBytes = 8;  // length and type
  constexpr Bytes kCrcBytes = 4;
  std::vector<PngChunk> chunks;
  Bytes offset = std::ssize(kPngSignature);
  while (chunks.empty() || chunks.back().type != last_type) {
    const std::string prefix = file.read_bytes(offset, kPrefixBytes);
    const Bytes data_bytes = ByteCursor(prefix, /*is_big_endian=*/true).read_integer(4);
    chunks.push_back({prefix.substr(4), {offset + kPrefixBytes, data_bytes}});
    offset += kPrefixBytes + data_bytes + kCrcBytes;
  }
  return chunks;
}

PngHeader read_png_header(const CheckedFile& file) {
  // IHDR is the first chunk. Its data starts with width, height, bit depth and color type.
  const std::string fields = file.read_bytes(16, 10);
  ByteCursor cursor(fields, /*is_big_endian=*/true);
  const int64_t width = cursor.read_integer(4);
  const int64_t height = cursor.read_integer(4);
  const Extent extent = resolve_layout({height, width}, AxisOrder::kAuto).get_extent();
  check_format(file.read_trailing_bytes(4 * kKiB).find("IEND") != std::string::npos,
               "no PNG IEND chunk in the last 4 KiB");
  for (const PngChunk& chunk : list_png_chunks(file, "IDAT")) {
    if (chunk.type != "acTL") continue;
    const std::string frame_count_field = file.read_bytes(chunk.data_range.offset, 4);
    throw InputError(
        "animated PNG with {} frames, expected one image; save each frame as a separate file",
        ByteCursor(frame_count_field, /*is_big_endian=*/true).read_integer(4));
  }
  const auto bit_depth = static_cast<int>(cursor.read_integer(1));
  const auto color_type = static_cast<int>(cursor.read_integer(1));
  return {extent, bit_depth, color_type};
}

std::vector<PngPaletteEntry> read_png_palette(const CheckedFile& file, int bit_depth) {
  std::string colors;
  std::string alphas;
  for (const auto& [type, range] : list_png_chunks(file, "IDAT")) {
    if (type == "PLTE") colors = file.read_bytes(range.offset, range.size);
    if (type == "tRNS") alphas = file.read_bytes(range.offset, range.size);
  }
  std::vector<PngPaletteEntry> palette(
      std::min<size_t>(colors.size() / 3, 1U << std::min(bit_depth, 8)));
  for (size_t index = 0; index < palette.size(); ++index) {
    const char red = colors[3 * index];
    const bool is_gray = red == colors[3 * index + 1] && red == colors[3 * index + 2];
    palette[index].gray_level = is_gray ? static_cast<uint8_t>(red) : -1;
    if (index < alphas.size()) palette[index].alpha = static_cast<uint8_t>(alphas[index]);
  }
  return palette;
}

std::string encode_png_chunk(std::string_view type, std::string_view data) {
  std::string chunk;
  append_integer(chunk, std::ssize(data), 4, /*is_big_endian=*/true);
  chunk.append(type).append(data);
  const uint32_t crc = update_crc32(0, std::as_bytes(std::span(chunk)).subspan(4));
  append_integer(chunk, crc, 4, /*is_big_endian=*/true);
  return chunk;
}

}  // namespace denoise::io
