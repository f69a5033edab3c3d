#include <opencv2/core.hpp>
#include <opencv2/core/utils/logger.hpp>
#include <vector>

#include "io/builtin_formats.h"
#include "io/image/png_chunks.h"
#include "io/image/png_decoder.h"
#include "io/image/png_writer.h"
#include "io/quantize.h"
#include "io/samples.h"

namespace denoise::io {
namespace {

class PngReader final : public QuantizedReader {
 public:
  PngReader(const std::filesystem::path& path, PngHeader header, bool is_color)
      : path_(path.string()), header_(header), is_color_(is_color) {}

  [[nodiscard]] int64_t get_slice_count() const override { return 1; }
  [[nodiscard]] Extent get_extent() const override { return header_.extent; }
  [[nodiscard]] int get_channel_count() const override { return is_color_ ? 3 : 1; }

  void read_region(int64_t /*index*/, const Rect& region, std::span<float> pixels) const override {
    const auto [origin, extent] = region;
    const std::vector<cv::Mat> channels = decode_channels();
    for (int channel = 0; channel < count_channels(pixels, extent); ++channel) {
      const cv::Mat output(extent.height, extent.width, CV_32F,
                           get_channel(pixels, extent, channel).data());
      channels[channel]({origin.x, origin.y, extent.width, extent.height})
          .convertTo(output, CV_32F);
    }
  }

  void quantize_values(std::span<float> values) const override {
    if (header_.color_type == PngHeader::kPalette) {
      const std::vector<float> levels =
          list_png_palette_levels(path_, header_.bit_depth, /*alpha_weight=*/0);
      for (float& value : values) value = levels.at(find_nearest_level(levels, value));
      return;
    }
    const float expansion_factor = compute_png_expansion_factor(header_.bit_depth);
    for (float& value : values) value /= expansion_factor;
    quantize_samples({NumberKind::kUnsigned, header_.bit_depth}, values);
    for (float& value : values) value *= expansion_factor;
  }

  [[nodiscard]] std::string describe_slice(int64_t /*index*/) const override { return path_; }

  /// The decoded image, and a copy of it with separate channels.
  [[nodiscard]] Bytes get_workspace_bytes(int thread_count) const override {
    const int channel_count = header_.color_type == PngHeader::kGray ? 1 : 4;
    const Bytes pixel_bytes = ceil_div(header_.bit_depth, 8) * channel_count;
    return thread_count * (kMiB + 2 * header_.extent.get_pixel_count() * pixel_bytes);
  }

  [[nodiscard]] Bytes get_index_bytes() const override { return 0; }

 private:
  /// Returns red, green and blue, or else the gray levels. Those may be stored as RGB with equal
  /// channels, which is how many programs save grayscale images.
  [[nodiscard]] std::vector<cv::Mat> decode_channels() const {
    const cv::Mat image = decode_png(path_, header_.extent);
    if (image.channels() == 1) return {image};
    std::vector<cv::Mat> channels;
    cv::split(image, channels);
    if (is_color_)
      return {channels.at(2), channels.at(1), channels.at(0)};  // OpenCV decodes to BGR
    if (channels.size() >= 3 && (cv::norm(channels[0], channels[1], cv::NORM_INF) > 0 ||
                                 cv::norm(channels[0], channels[2], cv::NORM_INF) > 0)) {
      throw InputError("{}: {}", path_, kColorImageError);
    }
    return {channels[0]};
  }

  std::string path_;
  PngHeader header_;
  bool is_color_;
};

Stack open_png(const std::filesystem::path& path, const OpenOptions& options) {
  cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
  const PngHeader header =
      run_with_file_context(path, [&] { return read_png_header(CheckedFile(path)); });
  return {path,
          std::make_shared<PngReader>(path, header, options.channel_count > 1 && header.is_rgb()),
          header.bit_depth > 8 ? StorageType::kUint16 : StorageType::kUint8};
}

bool is_png(std::string_view header_bytes) { return header_bytes.starts_with(kPngSignature); }

}  // namespace

Format get_png_format() {
  return {"PNG", {".png"}, is_png, open_each_file<open_png>, create_png_writer};
}

}  // namespace denoise::io
