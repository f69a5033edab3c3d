#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "io/builtin_formats.h"
#include "io/image/tiff_page.h"
#include "io/image/tiff_writer.h"
#include "io/parsing.h"
#include "io/quantize.h"

namespace denoise::io {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

/// Returns samples in their stored order and polarity. Orientation, min-is-white and lookup
/// tables affect only the display, and the writer preserves those tags.
class TiffReader final : public QuantizedReader {
 public:
  TiffReader(const fs::path& path, TiffLayout layout, bool is_color)
      : path_(path.string()), layout_(std::move(layout)), is_color_(is_color) {}

  [[nodiscard]] int64_t get_slice_count() const override { return layout_.get_slice_count(); }
  [[nodiscard]] Extent get_extent() const override { return layout_.format.extent; }
  [[nodiscard]] int get_channel_count() const override {
    return is_color_ ? layout_.format.samples_per_slice : 1;
  }

  void read_region(int64_t index, const Rect& region, std::span<float> pixels) const override {
    try {
      read_samples(index, region, pixels);
    } catch (const InputError& error) {
      throw InputError("{}: {}", describe_slice(index), error.what());
    }
    layout_.convert_to_values(pixels);
  }

  void quantize_values(std::span<float> values) const override {
    for (float& value : values) value = layout_.convert_to_sample(value);
    quantize_samples(layout_.format.sample_type, values);
    layout_.convert_to_values(values);
  }

  [[nodiscard]] std::string describe_slice(int64_t index) const override {
    return get_slice_count() > 1 ? fmt::format("slice {} of {}", index, path_) : path_;
  }

  /// Each thread allocates one band and one row. If libtiff decodes the pages, it also allocates
  /// the codec state, an encoded chunk and a decoded chunk.
  [[nodiscard]] Bytes get_workspace_bytes(int thread_count) const override {
    const Bytes row_bytes =
        layout_.format.get_row_bytes() + get_extent().width * Bytes{sizeof(float)};
    const Bytes decoder_bytes =
        layout_.max_chunk_bytes > 0 ? kMiB + 2 * layout_.max_chunk_bytes : 0;
    return thread_count *
           (std::max(kTiffRawBandBytes, layout_.max_band_bytes) + row_bytes + decoder_bytes);
  }
  [[nodiscard]] Bytes get_index_bytes() const override {
    return static_cast<Bytes>(layout_.pages.capacity() * sizeof(TiffPageLocation));
  }

 private:
  void read_samples(int64_t index, const Rect& region, std::span<float> pixels) const {
    const TiffPixelFormat& format = layout_.format;
    const TiffPage page(path_, layout_, index / std::ssize(format.slice_sample_indices),
                        TiffFile::Mode::kRead);
    const int first_sample_index =
        format.slice_sample_indices[index % format.slice_sample_indices.size()];
    const SampleType type = page.get_sample_type();
    const Bytes row_bytes = format.get_row_bytes();
    const int64_t stride = format.get_sample_stride();
    const int64_t width = region.extent.width;
    const int end_y = region.origin.y + region.extent.height;
    std::vector<std::byte> band(page.get_band_height() * row_bytes);
    const int channel_count =
        is_color_ ? count_channels(pixels, region.extent) : format.samples_per_slice;
    std::vector<float> channel_values(channel_count > 1 ? width : 0);

    for (int band_y = page.find_band_start(region.origin.y); band_y < end_y;
         band_y += page.get_band_height()) {
      const int band_end_y = std::min(band_y + page.get_band_height(), end_y);
      for (int channel = 0; channel < channel_count; ++channel) {
        const bool is_gray_copy = !is_color_ && channel > 0;
        const std::span<float> plane = get_channel(pixels, region.extent, is_color_ ? channel : 0);
        const int sample_index = first_sample_index + channel;
        if (channel == 0 || format.is_planar) {
          page.read_rows(format.get_plane_index(sample_index), band_y,
                         std::span(band).first((band_end_y - band_y) * row_bytes));
        }
        const int64_t first_index =
            region.origin.x * stride + (format.is_planar ? 0 : sample_index);
        for (int y = std::max(band_y, region.origin.y); y < band_end_y; ++y) {
          const std::span<float> row = plane.subspan((y - region.origin.y) * width, width);
          unpack_samples(type, &band[(y - band_y) * row_bytes], first_index, stride,
                         is_gray_copy ? channel_values : row);
          if (is_gray_copy && !std::ranges::equal(row, channel_values)) {
            throw InputError("{}; if the channels are slices, save it as min-is-black",
                             kColorImageError);
          }
        }
      }
    }
  }

  std::string path_;
  TiffLayout layout_;
  bool is_color_;  // false: the channels of RGB must be equal
};

/// Pages are read as slices, so an array of H x W x N that was saved as H pages is rejected.
void check_tiff_slice_axis(const TiffLayout& layout, AxisOrder axis_order) {
  const auto [height, width] = layout.format.extent;
  const bool has_one_slice_per_page = layout.format.slice_sample_indices.size() == 1;
  if (!has_one_slice_per_page || layout.pages.size() == 1 ||
      (axis_order == AxisOrder::kAuto && !layout.is_unlabeled_array)) {
    return;
  }
  const Shape shape{layout.get_slice_count(), height, width};
  if (!resolve_layout(shape, axis_order).has_slices_last()) return;
  throw InputError(
      "{} pages of {} x {} suggest an array with its slices along axis 2; save it with the slice "
      "axis first, or append `:NHW` to the path if the pages are the slices",
      shape[0], height, width);
}

Stack create_tiff_stack(const fs::path& path, TiffLayout layout, bool is_color) {
  using enum NumberKind;
  const SampleType type = layout.format.sample_type;
  const int bit_depth = layout.format.gray_levels.empty() ? type.bit_depth : 8;
  Stack stack{.path = path, .reader = nullptr};
  if (type.kind != kFloat) {
    stack.storage_type = get_integer_storage_type(ceil_div(bit_depth, 8), type.kind == kSigned);
  }
  if (type.kind == kUnsigned && bit_depth <= 16 && (bit_depth % 8 != 0 || layout.is_calibrated())) {
    stack.sample_range = {layout.intercept,
                          layout.intercept + layout.slope * ((1 << bit_depth) - 1)};
  }
  stack.reader = std::make_shared<TiffReader>(path, std::move(layout), is_color);
  return stack;
}

std::vector<Stack> open_tiff_files(const std::vector<fs::path>& paths, const OpenOptions& options) {
  std::vector<Stack> stacks;
  int64_t skipped_page_count = 0;
  for (const fs::path& path : paths) {
    run_with_file_context(path, [&] {
      TiffLayout layout = read_tiff_layout(path);
      check_tiff_slice_axis(layout, options.parse_array_selector().axis_order);
      skipped_page_count += layout.skipped_page_count;
      stacks.push_back(create_tiff_stack(path, std::move(layout), options.channel_count > 1));
    });
  }
  if (skipped_page_count > 0) {
    spdlog::info("Skipped TIFF pages that are thumbnails, pyramid levels or masks: {}",
                 skipped_page_count);
  }
  return stacks;
}

bool is_tiff(std::string_view header_bytes) {
  const std::string_view magic = header_bytes.substr(0, 4);
  return magic == "II*\0"sv || magic == "MM\0*"sv || magic == "II+\0"sv || magic == "MM\0+"sv;
}

}  // namespace

Format get_tiff_format() {
  return {"TIFF", {".tif", ".tiff"}, is_tiff, open_tiff_files, create_tiff_writer};
}

}  // namespace denoise::io
