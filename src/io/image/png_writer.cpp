#include "io/image/png_writer.h"

#include <zlib.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "io/image/png_chunks.h"
#include "io/image/png_decoder.h"
#include "io/samples.h"
#include "io/sequential_writer.h"

namespace denoise::io {
namespace {

class PngWriter final : public SliceWriter {
 public:
  PngWriter(const Stack& source, const std::filesystem::path& path)
      : output_(path), source_path_(source.path), source_file_(source.path) {
    run_with_file_context(source.path, [&] {
      header_ = read_png_header(source_file_);
      chunks_ = list_png_chunks(source_file_, "IEND");
    });
  }

  void write_slice(int64_t /*index*/, std::span<const float> pixels) override {
    output_.append_bytes(kPngSignature);
    bool has_written_pixels = false;
    for (const auto& [type, range] : chunks_) {
      if (type == "IDAT") {
        if (!std::exchange(has_written_pixels, true)) append_pixel_chunks(pixels);
      } else if (!depends_on_pixel_data(type)) {
        std::string data = source_file_.read_bytes(range.offset, range.size);
        if (type == "IHDR") data.back() = 0;  // interlace method: none
        output_.append_bytes(encode_png_chunk(type, data));
      }
    }
  }

  void commit() override { output_.commit(); }

 private:
  /// The palette histogram, the digital signature, and Apple's offsets into the pixel data.
  static bool depends_on_pixel_data(std::string_view chunk_type) {
    return chunk_type == "hIST" || chunk_type == "dSIG" || chunk_type == "iDOT";
  }

  /// Returns the alpha channel of the source as float32, or an opaque one if it has none.
  [[nodiscard]] cv::Mat decode_alpha() const {
    const cv::Mat image = decode_png(source_path_, header_.extent);
    if (image.channels() % 2 != 0) return {image.size(), CV_32F, cv::Scalar(UINT8_MAX)};
    cv::Mat alpha;
    cv::extractChannel(image, alpha, image.channels() - 1);
    alpha.convertTo(alpha, CV_32F);
    return alpha;
  }

  /// Returns unfiltered scanlines: each is a filter type byte of 0 followed by the packed samples.
  [[nodiscard]] std::vector<std::byte> pack_scanlines(std::span<const float> pixels) const {
    // Exceeds the range of gray levels, so the nearest palette entry has the pixel's alpha.
    constexpr float kAlphaWeight = 512;
    const auto [height, width] = header_.extent;
    const int color_type = header_.color_type;
    const bool has_palette = color_type == PngHeader::kPalette;
    const bool has_alpha = color_type == PngHeader::kGrayAlpha || color_type == PngHeader::kRgba;
    const int color_channel_count = header_.is_rgb() ? 3 : 1;
    const bool is_color = count_channels(pixels, header_.extent) > 1;
    const int sample_stride = color_channel_count + (has_alpha ? 1 : 0);
    const cv::Mat alpha = has_alpha || has_palette ? decode_alpha() : cv::Mat();
    const std::vector<float> palette_levels =
        has_palette ? list_png_palette_levels(source_path_, header_.bit_depth, kAlphaWeight)
                    : std::vector<float>();
    const float expansion_factor = compute_png_expansion_factor(header_.bit_depth);
    const SampleType type{NumberKind::kUnsigned, header_.bit_depth, /*is_big_endian=*/true};

    const Bytes row_bytes = 1 + ceil_div(int64_t{width} * sample_stride * header_.bit_depth, 8);
    std::vector<std::byte> scanlines(height * row_bytes);
    std::vector<float> samples(width);
    for (int y = 0; y < height; ++y) {
      std::byte* row = &scanlines[y * row_bytes + 1];
      for (int channel = 0; channel < color_channel_count; ++channel) {
        const std::span<const float> values =
            get_channel(pixels, header_.extent, is_color ? channel : 0);
        for (int x = 0; x < width; ++x) {
          const float value = values[int64_t{y} * width + x];
          if (palette_levels.empty()) {
            samples[x] = value / expansion_factor;
          } else {
            const float level =
                std::clamp<float>(value, 0, UINT8_MAX) + kAlphaWeight * alpha.at<float>(y, x);
            samples[x] = static_cast<float>(find_nearest_level(palette_levels, level));
          }
        }
        pack_samples(type, row, channel, sample_stride, samples);
      }
      if (has_alpha) {
        pack_samples(type, row, color_channel_count, sample_stride,
                     {alpha.ptr<float>(y), samples.size()});
      }
    }
    return scanlines;
  }

  void append_pixel_chunks(std::span<const float> pixels) {
    constexpr std::byte kUpFilter{2};  // subtracts the previous scanline from each scanline
    std::vector<std::byte> scanlines = pack_scanlines(pixels);
    const Bytes row_bytes = std::ssize(scanlines) / header_.extent.height;
    for (Bytes offset = std::ssize(scanlines) - 1; offset >= row_bytes; --offset) {
      scanlines[offset] =
          static_cast<std::byte>(std::to_integer<int>(scanlines[offset]) -
                                 std::to_integer<int>(scanlines[offset - row_bytes]));
    }
    for (Bytes offset = 0; offset < std::ssize(scanlines); offset += row_bytes) {
      scanlines[offset] = kUpFilter;
    }

    uLongf compressed_bytes = compressBound(scanlines.size());
    std::string compressed_data(compressed_bytes, '\0');
    if (compress2(reinterpret_cast<Bytef*>(compressed_data.data()), &compressed_bytes,
                  reinterpret_cast<const Bytef*>(scanlines.data()), scanlines.size(),
                  Z_BEST_SPEED) != Z_OK) {
      throw MemoryError("out of memory while compressing the output for {}", source_path_);
    }
    compressed_data.resize(compressed_bytes);
    for (size_t offset = 0; offset < compressed_bytes; offset += kMiB) {
      const std::string_view data = std::string_view(compressed_data).substr(offset, kMiB);
      output_.append_bytes(encode_png_chunk("IDAT", data));
    }
  }

  SequentialWriter output_;
  std::string source_path_;
  CheckedFile source_file_;
  PngHeader header_;
  std::vector<PngChunk> chunks_;
};

}  // namespace

std::unique_ptr<SliceWriter> create_png_writer(const Stack& source,
                                               const std::filesystem::path& path,
                                               const std::string& /*provenance*/) {
  return std::make_unique<PngWriter>(source, path);
}

}  // namespace denoise::io
