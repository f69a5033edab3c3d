#include "io/image/tiff_layout.h"

#include <algorithm>
#include <cmath>
#include <locale>
#include <nlohmann/json.hpp>
#include <optional>
#include <sstream>

#include "io/image/tiff_pixel_format.h"
#include "io/parsing.h"

namespace denoise::io {
namespace {

/// Returns the number after "`key`=" at the start of a line of an ImageJ description.
std::optional<double> find_imagej_number(const std::string& description, std::string_view key) {
  const std::string prefix = fmt::format("\n{}=", key);
  const size_t line_offset = description.find(prefix);
  if (!description.starts_with("ImageJ=") || line_offset == std::string::npos) return std::nullopt;
  std::istringstream text(description.substr(line_offset + prefix.size(), 64));
  text.imbue(std::locale::classic());
  double number = 0;
  return text >> number ? std::optional(number) : std::nullopt;
}

class TiffLayoutReader {
 public:
  explicit TiffLayoutReader(const std::filesystem::path& path)
      : file_bytes_(CheckedFile(path).size()), file_(path, TiffFile::Mode::kRead) {}

  TiffLayout read_layout() {
    std::vector<Bytes> auxiliary_offsets;
    std::vector<Bytes> child_offsets;
    do {
      file_.check_success(TIFFReadDirectory(file_.get_handle()) != 0);
      append_child_offsets(child_offsets);
      if (is_auxiliary_page()) {
        auxiliary_offsets.push_back(get_directory_offset());
      } else {
        add_page();
      }
    } while (TIFFLastDirectory(file_.get_handle()) == 0);

    // A pyramid level that was extracted to a separate file retains its reduced-resolution flag.
    if (layout_.pages.empty()) {
      for (const Bytes offset : auxiliary_offsets) {
        file_.load_directory(offset);
        add_page();
      }
      auxiliary_offsets.clear();
    }
    for (const Bytes offset : child_offsets) {
      file_.load_directory(offset);
      if (is_auxiliary_page()) continue;
      throw InputError(
          "full-resolution images in SubIFDs are not supported; save each image as a page");
    }
    layout_.skipped_page_count = std::ssize(auxiliary_offsets) + std::ssize(child_offsets);
    read_imagej_description();
    return std::move(layout_);
  }

 private:
  [[nodiscard]] Bytes get_directory_offset() const {
    return static_cast<Bytes>(TIFFCurrentDirOffset(file_.get_handle()));
  }

  [[nodiscard]] bool is_auxiliary_page() const {
    const auto subfile_type = file_.get_tag<uint32_t>(TIFFTAG_SUBFILETYPE);
    return (subfile_type & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) != 0;
  }

  void append_child_offsets(std::vector<Bytes>& offsets) const {
    uint16_t child_count = 0;
    const uint64_t* subifd_offsets = nullptr;
    TIFFGetField(file_.get_handle(), TIFFTAG_SUBIFD, &child_count, &subifd_offsets);
    std::copy_if(subifd_offsets, subifd_offsets + child_count, std::back_inserter(offsets),
                 [](uint64_t offset) { return offset != 0; });
  }

  void check_data_range(uint64_t offset, uint64_t size_bytes) const {
    const auto file_bytes = static_cast<uint64_t>(file_bytes_);
    check_format(offset <= file_bytes && size_bytes <= file_bytes - offset,
                 "{} bytes of TIFF pixel data start at byte {}, but the file size is {}",
                 size_bytes, offset, file_bytes_);
  }

  void add_page() {
    const TiffPixelFormat format = read_tiff_pixel_format(file_);
    const std::string description = file_.get_tag<const char*>(TIFFTAG_IMAGEDESCRIPTION, "");
    if (layout_.pages.empty()) {
      layout_.format = format;
      first_description_ = description;
    } else if (format != layout_.format) {
      throw InputError(
          "the pages differ in size or sample type (page 0 is {} x {} with {} bits, page {} is {} "
          "x {} with {} bits); save each page as a separate file",
          layout_.format.extent.height, layout_.format.extent.width,
          layout_.format.sample_type.bit_depth, layout_.pages.size(), format.extent.height,
          format.extent.width, format.sample_type.bit_depth);
    }
    layout_.pages.push_back({get_directory_offset(), locate_contiguous_data()});
    if (layout_.pages.back().data_offset == 0) record_chunk_size();
    read_tifffile_description(description);
  }

  /// Checks that each strip or tile is within the file. Returns TiffPageLocation::data_offset.
  [[nodiscard]] Bytes locate_contiguous_data() const {
    TIFF* handle = file_.get_handle();
    const bool is_tiled = TIFFIsTiled(handle) != 0;
    const uint32_t chunk_count = is_tiled ? TIFFNumberOfTiles(handle) : TIFFNumberOfStrips(handle);
    const uint64_t start_offset = TIFFGetStrileOffset(handle, 0);
    uint64_t end_offset = start_offset;
    bool is_contiguous = !is_tiled &&
                         file_.get_tag<uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_NONE &&
                         file_.get_tag<uint16_t>(TIFFTAG_FILLORDER) == FILLORDER_MSB2LSB;
    for (uint32_t chunk_index = 0; chunk_index < chunk_count; ++chunk_index) {
      const uint64_t offset = TIFFGetStrileOffset(handle, chunk_index);
      const uint64_t size_bytes = TIFFGetStrileByteCount(handle, chunk_index);
      check_format(offset != 0 && size_bytes != 0,
                   "TIFF strip or tile {} has offset {} and size {}, expected nonzero values",
                   chunk_index, offset, size_bytes);
      check_data_range(offset, size_bytes);
      is_contiguous = is_contiguous && offset == end_offset;
      end_offset = offset + size_bytes;
    }
    if (!is_contiguous) return 0;
    check_data_range(start_offset, get_page_bytes());
    return static_cast<Bytes>(end_offset - start_offset) == get_page_bytes()
               ? static_cast<Bytes>(start_offset)
               : 0;
  }

  [[nodiscard]] Bytes get_page_bytes() const {
    return layout_.format.get_plane_count() * layout_.format.get_plane_bytes();
  }

  void record_chunk_size() {
    // These constants bound the allocation that a corrupt header can cause.
    constexpr Bytes kMinChunkLimitBytes = 64 * kMiB;
    constexpr int64_t kMaxCompressionRatio = 32768;
    const TiffPixelFormat& format = layout_.format;
    const bool is_tiled = TIFFIsTiled(file_.get_handle()) != 0;
    const int64_t row_count =
        file_.get_tag<uint32_t>(is_tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP);
    const Bytes band_bytes =
        std::min<int64_t>(row_count, format.extent.height) * format.get_row_bytes();
    Bytes chunk_bytes = band_bytes;
    if (is_tiled) {
      const int64_t row_bit_count = int64_t{file_.get_tag<uint32_t>(TIFFTAG_TILEWIDTH)} *
                                    format.get_sample_stride() * format.sample_type.bit_depth;
      check_format(row_bit_count % 8 == 0, "a TIFF tile row has {} bits, expected a multiple of 8",
                   row_bit_count);
      chunk_bytes = compute_checked_offset(0, row_count, row_bit_count / 8);
    }
    const Bytes max_bytes = std::max(kMinChunkLimitBytes, kMaxCompressionRatio * file_bytes_);
    const Bytes decoded_bytes = std::max(chunk_bytes, band_bytes);
    check_format(
        chunk_bytes >= 1 && decoded_bytes <= max_bytes,
        "a decoded TIFF strip or tile has {} bytes, expected 1 to {} for a file size of {}",
        decoded_bytes, max_bytes, file_bytes_);
    layout_.max_chunk_bytes = std::max(layout_.max_chunk_bytes, chunk_bytes);
    layout_.max_band_bytes = std::max(layout_.max_band_bytes, band_bytes);
  }

  /// A single-directory stack stores `page_count` contiguous pages; only the first has a directory.
  void append_contiguous_pages(double page_count) {
    if (page_count < 2) return;
    const Bytes data_offset = layout_.pages.back().data_offset;
    const int64_t available_page_count =
        data_offset == 0 ? 1 : (file_bytes_ - data_offset) / get_page_bytes();
    if (page_count > static_cast<double>(available_page_count)) {
      throw_corrupt_file(
          fmt::format("ImageDescription declares {} images, but the file contains {}", page_count,
                      available_page_count));
    }
    for (int64_t page_index = 1; page_index < static_cast<int64_t>(page_count); ++page_index) {
      layout_.pages.push_back({0, data_offset + page_index * get_page_bytes()});
    }
  }

  /// Parses tifffile's JSON metadata, such as {"shape": [8, 48, 48], "truncated": true}.
  void read_tifffile_description(const std::string& description) {
    if (!description.starts_with("{\"shape\"")) return;
    const auto fields = nlohmann::json::parse(description, nullptr, false);
    if (!fields.is_object()) return;
    layout_.is_unlabeled_array = layout_.pages.size() == 1 && !fields.contains("axes");
    if (fields.value("truncated", nlohmann::json()) != true) return;
    double sample_count = 1;
    for (const nlohmann::json& length : fields.at("shape")) {
      sample_count *= length.is_number_unsigned() ? length.get<double>() : 0;
    }
    const int64_t page_sample_count =
        layout_.format.extent.get_pixel_count() * layout_.format.samples_per_pixel;
    check_format(
        !std::isnan(sample_count),
        "the shape in ImageDescription is invalid: the product of its axis lengths is NaN");
    append_contiguous_pages(sample_count / static_cast<double>(page_sample_count));
  }

  void read_imagej_description() {
    const auto find_number = [this](std::string_view key) {
      return find_imagej_number(first_description_, key);
    };
    // ImageJ writes the directory and then the uncompressed pages. A single page with any other
    // layout was extracted from a stack by a program that copied the description.
    const auto [directory_offset, data_offset] = layout_.pages.front();
    if (layout_.pages.size() == 1 && directory_offset < data_offset) {
      append_contiguous_pages(find_number("images").value_or(1));
    }
    const SampleType type = layout_.format.sample_type;
    const double slope = find_number("c1").value_or(0);
    if (find_number("cf") == 0.0 && slope > 0 && type.kind == NumberKind::kUnsigned &&
        type.bit_depth <= 16) {
      layout_.intercept = find_number("c0").value_or(0);
      layout_.slope = slope;
    }
  }

  Bytes file_bytes_;
  TiffFile file_;
  TiffLayout layout_;
  std::string first_description_;
};

}  // namespace

void TiffLayout::convert_to_values(std::span<float> samples) const {
  if (!format.gray_levels.empty()) {
    for (float& sample : samples) sample = format.gray_levels[static_cast<size_t>(sample)];
  }
  if (!is_calibrated()) return;
  for (float& sample : samples) sample = static_cast<float>(intercept + slope * sample);
}

float TiffLayout::convert_to_sample(float value) const {
  const auto sample = static_cast<float>((value - intercept) / slope);
  if (format.gray_levels.empty()) return sample;
  return static_cast<float>(find_nearest_level(format.gray_levels, sample));
}

TiffLayout read_tiff_layout(const std::filesystem::path& path) {
  return TiffLayoutReader(path).read_layout();
}

}  // namespace denoise::io
