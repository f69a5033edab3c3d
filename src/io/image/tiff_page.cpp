#include "io/image/tiff_page.h"

#include <algorithm>
#include <array>
#include <vector>

namespace denoise::io {
namespace {

/// A decoded strip or tile, and the region of the caller's buffer that it covers.
struct TiffChunk {
  uint32_t index;
  std::span<std::byte> bytes;
  Bytes row_bytes;        // in `bytes`
  Bytes target_offset;    // of its first byte in the caller's buffer
  Bytes valid_row_bytes;  // less than `row_bytes` for a tile that extends beyond the image
  int valid_row_count;
};

}  // namespace

TiffPage::TiffPage(const std::filesystem::path& path, const TiffLayout& layout, int64_t page_index,
                   TiffFile::Mode mode)
    : format_(&layout.format),
      data_offset_(layout.pages.at(page_index).data_offset),
      file_(path, mode == TiffFile::Mode::kRead ? File::Mode::kRead : File::Mode::kUpdate) {
  int64_t band_height = ceil_div(kTiffRawBandBytes, format_->get_row_bytes());
  if (data_offset_ == 0) {
    tiff_ = std::make_unique<TiffFile>(path, mode);
    tiff_->load_directory(layout.pages[page_index].directory_offset);
    const bool is_tiled = TIFFIsTiled(tiff_->get_handle()) != 0;
    band_height = tiff_->get_tag<uint32_t>(is_tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP);
    if (mode == TiffFile::Mode::kUpdate) {
      disable_lossy_compression();
    } else if (tiff_->get_tag<uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_YCBCR) {
      tiff_->set_tag(TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    }
  }
  band_height_ = static_cast<int>(std::min<int64_t>(band_height, format_->extent.height));
}

void TiffPage::disable_lossy_compression() const {
  constexpr std::array<uint16_t, 10> kLosslessCodecs{
      COMPRESSION_NONE,      COMPRESSION_LZW,      COMPRESSION_ADOBE_DEFLATE, COMPRESSION_DEFLATE,
      COMPRESSION_PACKBITS,  COMPRESSION_LZMA,     COMPRESSION_ZSTD,          COMPRESSION_CCITTRLE,
      COMPRESSION_CCITTFAX3, COMPRESSION_CCITTFAX4};
  if (std::ranges::count(kLosslessCodecs, tiff_->get_tag<uint16_t>(TIFFTAG_COMPRESSION)) > 0) {
    return;
  }
  for (const uint32_t tag :
       {TIFFTAG_JPEGTABLES, TIFFTAG_YCBCRSUBSAMPLING, TIFFTAG_REFERENCEBLACKWHITE}) {
    TIFFUnsetField(tiff_->get_handle(), tag);
  }
  tiff_->set_tag(TIFFTAG_COMPRESSION, COMPRESSION_NONE);
  if (format_->samples_per_slice == 3) tiff_->set_tag(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB);
}

SampleType TiffPage::get_sample_type() const {
  SampleType type = format_->sample_type;
  // libtiff converts samples of up to 32 bits, and of 64 bits, to the host's byte order.
  if (tiff_ && (type.bit_depth <= 32 || type.bit_depth == 64)) type.is_big_endian = false;
  return type;
}

int TiffPage::find_band_start(int row_index) const {
  return tiff_ ? row_index - row_index % band_height_ : row_index;
}

template <typename Visitor>
void TiffPage::visit_chunks(int plane_index, int first_row_index, int row_count,
                            const Visitor& visit) const {
  TIFF* handle = tiff_->get_handle();
  const bool is_tiled = TIFFIsTiled(handle) != 0;
  const Bytes row_bytes = format_->get_row_bytes();
  const int64_t chunk_width =
      is_tiled ? tiff_->get_tag<uint32_t>(TIFFTAG_TILEWIDTH) : format_->extent.width;
  const Bytes chunk_row_bytes =
      ceil_div(chunk_width * format_->get_sample_stride() * format_->sample_type.bit_depth, 8);
  // TIFFStripSize is unusable: in update mode, libtiff splits an uncompressed strip into several.
  const int64_t chunk_height =
      is_tiled ? tiff_->get_tag<uint32_t>(TIFFTAG_TILELENGTH) : band_height_;
  std::vector<std::byte> buffer(chunk_height * chunk_row_bytes);
  for (int row = 0; row < row_count; row += band_height_) {
    const int y = first_row_index + row;
    // The last strip is shorter, whereas the last tiles are padded.
    const int64_t stored_row_count =
        is_tiled ? chunk_height : std::min(band_height_, format_->extent.height - y);
    for (int64_t x = 0; x < format_->extent.width; x += chunk_width) {
      const Bytes column_offset = x / chunk_width * chunk_row_bytes;
      visit(TiffChunk{is_tiled ? TIFFComputeTile(handle, x, y, 0, plane_index)
                               : TIFFComputeStrip(handle, y, plane_index),
                      std::span(buffer).first(stored_row_count * chunk_row_bytes), chunk_row_bytes,
                      row * row_bytes + column_offset,
                      std::min(chunk_row_bytes, row_bytes - column_offset),
                      std::min(band_height_, row_count - row)});
    }
  }
}

void TiffPage::read_rows(int plane_index, int first_row_index, std::span<std::byte> rows) const {
  const Bytes row_bytes = format_->get_row_bytes();
  if (!tiff_) {
    file_.read_bytes(
        data_offset_ + plane_index * format_->get_plane_bytes() + first_row_index * row_bytes,
        rows);
    return;
  }
  TIFF* handle = tiff_->get_handle();
  const auto decode_chunk = TIFFIsTiled(handle) != 0 ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
  const auto row_count = static_cast<int>(std::ssize(rows) / row_bytes);
  visit_chunks(plane_index, first_row_index, row_count, [&](const TiffChunk& chunk) {
    const Bytes chunk_bytes = std::ssize(chunk.bytes);
    tiff_->check_success(decode_chunk(handle, chunk.index, chunk.bytes.data(), chunk_bytes) ==
                         chunk_bytes);
    for (int row = 0; row < chunk.valid_row_count; ++row) {
      std::copy_n(&chunk.bytes[row * chunk.row_bytes], chunk.valid_row_bytes,
                  &rows[chunk.target_offset + row * row_bytes]);
    }
  });
}

void TiffPage::write_plane(int plane_index, std::span<const std::byte> rows) const {
  if (!tiff_) {
    file_.write_bytes(data_offset_ + plane_index * format_->get_plane_bytes(), rows);
    return;
  }
  TIFF* handle = tiff_->get_handle();
  const auto encode_chunk = TIFFIsTiled(handle) != 0 ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip;
  visit_chunks(plane_index, 0, format_->extent.height, [&](const TiffChunk& chunk) {
    std::ranges::fill(chunk.bytes, std::byte{0});
    for (int row = 0; row < chunk.valid_row_count; ++row) {
      std::copy_n(&rows[chunk.target_offset + row * format_->get_row_bytes()],
                  chunk.valid_row_bytes, &chunk.bytes[row * chunk.row_bytes]);
    }
    const Bytes chunk_bytes = std::ssize(chunk.bytes);
    tiff_->check_success(encode_chunk(handle, chunk.index, chunk.bytes.data(), chunk_bytes) ==
                         chunk_bytes);
  });
}

void TiffPage::commit() {
  // If no tag has changed, this updates the chunk offsets and sizes in the existing directory.
  if (tiff_) tiff_->check_success(TIFFFlush(tiff_->get_handle()) != 0);
  file_.close();
}

}  // namespace denoise::io
