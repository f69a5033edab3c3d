#include "io/image/tiff_writer.h"

#include <optional>
#include <vector>

#include "io/image/tiff_page.h"
#include "io/parsing.h"
#include "platform/files.h"

namespace denoise::io {
namespace {

namespace fs = std::filesystem;

void copy_tiff_file(const fs::path& source_path, const fs::path& path) {
  const CheckedFile source(source_path);
  File file(path, File::Mode::kWrite);
  Bytes offset = 0;
  source.read_blocks({0, source.size()}, [&](std::span<const std::byte> block) {
    file.write_bytes(offset, block);
    offset += std::ssize(block);
  });
  file.close();
}

/// Writes zero-filled float32 pages, for slices whose extent differs from that of the source file.
void write_blank_pages(const fs::path& path, int64_t page_count, Extent extent) {
  std::vector<float> pixels(extent.get_pixel_count());
  const Bytes page_bytes = extent.get_pixel_count() * Bytes{sizeof(float)};
  const bool needs_big_tiff = page_count * (page_bytes + kKiB) > UINT32_MAX;
  const TiffFile file(path,
                      needs_big_tiff ? TiffFile::Mode::kCreateBigTiff : TiffFile::Mode::kCreate);
  for (int64_t page_index = 0; page_index < page_count; ++page_index) {
    file.set_tag(TIFFTAG_IMAGEWIDTH, extent.width);
    file.set_tag(TIFFTAG_IMAGELENGTH, extent.height);
    file.set_tag(TIFFTAG_ROWSPERSTRIP, extent.height);
    file.set_tag(TIFFTAG_BITSPERSAMPLE, 32);
    file.set_tag(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_IEEEFP);
    file.set_tag(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
    file.check_success(TIFFWriteEncodedStrip(file.get_handle(), 0, pixels.data(), page_bytes) > 0 &&
                       TIFFWriteDirectory(file.get_handle()) != 0);
  }
}

/// Buffers one plane at a time: reads it, replaces the samples of its slices, and writes it.
class TiffWriter final : public SliceWriter {
 public:
  TiffWriter(const Stack& source, const fs::path& path)
      : source_path_(source.path),
        atomic_path_(path),
        layout_(run_with_file_context(source.path, [&] { return read_tiff_layout(source.path); })) {
    if (layout_.format.extent == source.reader->get_extent()) {
      copy_tiff_file(source.path, atomic_path_.get_temporary_path());
    } else {
      source_path_ = atomic_path_.get_temporary_path();
      write_blank_pages(source_path_, source.reader->get_slice_count(),
                        source.reader->get_extent());
      layout_ = read_tiff_layout(source_path_);
    }
    rows_.resize(layout_.format.get_plane_bytes());
  }

  void write_slice(int64_t index, std::span<const float> pixels) override {
    const TiffPixelFormat& format = layout_.format;
    const int64_t page_index = index / std::ssize(format.slice_sample_indices);
    const int first_sample_index =
        format.slice_sample_indices[index % format.slice_sample_indices.size()];
    const bool is_color = count_channels(pixels, format.extent) > 1;
    for (int channel = 0; channel < format.samples_per_slice; ++channel) {
      const int sample_index = first_sample_index + channel;
      advance_to_plane(page_index * format.get_plane_count() +
                       format.get_plane_index(sample_index));
      replace_samples(format.is_planar ? 0 : sample_index,
                      get_channel(pixels, format.extent, is_color ? channel : 0));
    }
  }

  void commit() override {
    advance_to_plane(get_total_plane_count());
    atomic_path_.commit();
  }

 private:
  [[nodiscard]] int64_t get_total_plane_count() const {
    return std::ssize(layout_.pages) * layout_.format.get_plane_count();
  }

  /// `plane_index` is global over all pages. Skipped planes, such as alpha, are written unchanged.
  void advance_to_plane(int64_t plane_index) {
    const int plane_count = layout_.format.get_plane_count();
    while (plane_index_ < plane_index) {
      if (plane_index_ >= 0) output_page_->write_plane(plane_index_ % plane_count, rows_);
      const auto local_plane_index = static_cast<int>(++plane_index_ % plane_count);
      if (local_plane_index == 0 && output_page_) output_page_->commit();
      if (plane_index_ == get_total_plane_count()) break;
      run_with_file_context(source_path_, [&] {
        if (local_plane_index == 0) {
          source_page_.emplace(source_path_, layout_, plane_index_ / plane_count,
                               TiffFile::Mode::kRead);
        }
        source_page_->read_rows(local_plane_index, 0, rows_);
      });
      if (local_plane_index == 0) {
        output_page_.emplace(atomic_path_.get_temporary_path(), layout_, plane_index_ / plane_count,
                             TiffFile::Mode::kUpdate);
      }
    }
  }

  /// A sample whose value is unchanged keeps its bits, which float32 may be unable to represent.
  void replace_samples(int first_sample_index, std::span<const float> pixels) {
    const TiffPixelFormat& format = layout_.format;
    const SampleType type = output_page_->get_sample_type();
    const int64_t stride = format.get_sample_stride();
    std::vector<float> source_values(format.extent.width);
    for (int64_t y = 0; y < format.extent.height; ++y) {
      std::byte* row = &rows_[y * format.get_row_bytes()];
      unpack_samples(type, row, first_sample_index, stride, source_values);
      layout_.convert_to_values(source_values);
      for (int64_t x = 0; x < format.extent.width; ++x) {
        const float value = pixels[y * format.extent.width + x];
        if (value == source_values[x]) continue;
        const float sample = layout_.convert_to_sample(value);
        pack_samples(type, row, first_sample_index + x * stride, stride, {&sample, 1});
      }
    }
  }

  fs::path source_path_;
  platform::AtomicPath atomic_path_;
  TiffLayout layout_;
  std::optional<TiffPage> source_page_;
  std::optional<TiffPage> output_page_;
  int64_t plane_index_ = -1;  // the global index of the plane in `rows_`
  std::vector<std::byte> rows_;
};

}  // namespace

std::unique_ptr<SliceWriter> create_tiff_writer(const Stack& source, const fs::path& path,
                                                const std::string& /*provenance*/) {
  return std::make_unique<TiffWriter>(source, path);
}

}  // namespace denoise::io
