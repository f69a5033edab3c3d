#include "io/tensor/strided_array.h"

#include <algorithm>
#include <array>
#include <utility>

#include "io/deflate.h"
#include "io/file.h"
#include "io/parsing.h"

namespace denoise::io {
namespace {

/// The size of the gather buffer of each reading thread.
constexpr Bytes kGatherBufferBytes = 64 * kKiB;

/// Reading a gap of this size costs about as much as an additional system call.
constexpr Bytes kMaxGapBytes = 4 * kKiB;

/// The distance from the first to the last of `item_count` consecutive items along `axis`.
Bytes compute_span_bytes(const StridedRange& axis, int64_t item_count) {
  return (item_count - 1) * axis.source_stride_bytes;
}

/// The number of items of `item_bytes` along `axis` to coalesce into one read.
int64_t count_items_per_read(const StridedRange& axis, Bytes item_bytes) {
  const Bytes stride_bytes = axis.source_stride_bytes;
  if (stride_bytes - item_bytes > kMaxGapBytes) return 1;
  if (stride_bytes == 0) return axis.count;
  return std::min(axis.count, (kGatherBufferBytes - item_bytes) / stride_bytes + 1);
}

class StridedArrayReader final : public SliceReader {
 public:
  StridedArrayReader(const std::filesystem::path& path, const StridedArray& array,
                     const ArrayLayout& layout)
      : path_(path.string()),
        slice_count_(layout.get_slice_count()),
        extent_(layout.get_extent()),
        channel_count_(layout.get_channel_count()),
        element_bytes_(array.element_type.size_bytes),
        converter_(get_element_converter(array.element_type)),
        is_native_float_(array.element_type == ElementType{NumberKind::kFloat, 4, false}),
        begin_offset_(array.begin_offset),
        deflate_stream_(array.deflate_stream),
        index_bytes_(deflate_stream_ ? DeflateStream::compute_index_bytes(array.end_offset) : 0) {
    // The stride of an axis of length 1 is arbitrary, so it is not validated.
    const auto compute_stride_bytes = [&](size_t axis) {
      return array.shape[axis] > 1 ? compute_checked_offset(0, array.strides[axis], element_bytes_)
                                   : 0;
    };
    slice_stride_bytes_ = layout.slice_axis ? compute_stride_bytes(*layout.slice_axis) : 0;
    channel_stride_bytes_ = layout.channel_axis ? compute_stride_bytes(*layout.channel_axis) : 0;
    row_stride_bytes_ = compute_stride_bytes(layout.row_axis);
    column_stride_bytes_ = compute_stride_bytes(layout.column_axis);
    if (slice_count_ == 0) return;
    Bytes end_offset = compute_checked_offset(begin_offset_, 1, element_bytes_);
    for (size_t axis = 0; axis < array.shape.size(); ++axis) {
      end_offset =
          compute_checked_offset(end_offset, array.shape[axis] - 1, compute_stride_bytes(axis));
    }
    check_format(end_offset <= array.end_offset,
                 "the array ends at byte {}, but its storage ends at byte {}", end_offset,
                 array.end_offset);
  }

  [[nodiscard]] int64_t get_slice_count() const override { return slice_count_; }
  [[nodiscard]] Extent get_extent() const override { return extent_; }
  [[nodiscard]] int get_channel_count() const override { return channel_count_; }

  void read_region(int64_t index, const Rect& region, std::span<float> pixels) const override {
    if (!deflate_stream_) {
      const File file(path_, File::Mode::kRead);
      read_from_source(file, index, region, pixels);
      return;
    }
    run_with_read_context(path_, [&] {
      DeflateStream::Reader stream_reader(*deflate_stream_);
      read_from_source(stream_reader, index, region, pixels);
    });
  }

  [[nodiscard]] std::string describe_slice(int64_t index) const override {
    return fmt::format("slice {} of {}", index, path_);
  }
  [[nodiscard]] Bytes get_workspace_bytes(int thread_count) const override {
    return thread_count *
           (kGatherBufferBytes + (deflate_stream_ ? DeflateStream::kReaderBytes : 0));
  }
  [[nodiscard]] Bytes get_index_bytes() const override { return index_bytes_; }

 private:
  /// `Source` is a File or a DeflateStream::Reader.
  template <typename Source>
  void read_from_source(Source& source, int64_t index, const Rect& region,
                        std::span<float> pixels) const {
    StridedRange outer_axis{region.extent.height, row_stride_bytes_, region.extent.width};
    StridedRange inner_axis{region.extent.width, column_stride_bytes_, 1};
    if (outer_axis.source_stride_bytes < inner_axis.source_stride_bytes) {
      std::swap(outer_axis, inner_axis);
    }
    for (int channel = 0; channel < count_channels(pixels, region.extent); ++channel) {
      const std::span<float> channel_pixels = get_channel(pixels, region.extent, channel);
      const Bytes offset = begin_offset_ + index * slice_stride_bytes_ +
                           channel * channel_stride_bytes_ + region.origin.y * row_stride_bytes_ +
                           region.origin.x * column_stride_bytes_;
      if (is_native_float_ && column_stride_bytes_ == element_bytes_ &&
          row_stride_bytes_ == region.extent.width * column_stride_bytes_) {
        source.read_bytes(offset, std::as_writable_bytes(channel_pixels));
      } else {
        gather_elements(source, offset, outer_axis, inner_axis, channel_pixels.data());
      }
    }
  }

  /// Reads in storage order. Each read covers several lines along `inner_axis`, or a segment of
  /// one line.
  template <typename Source>
  void gather_elements(Source& source, Bytes offset, StridedRange outer_axis,
                       StridedRange inner_axis, float* pixels) const {
    std::array<std::byte, kGatherBufferBytes> buffer;  // NOLINT(*-member-init): written before use
    const int64_t elements_per_read = count_items_per_read(inner_axis, element_bytes_);
    const int64_t lines_per_read =
        elements_per_read < inner_axis.count
            ? 1
            : count_items_per_read(
                  outer_axis, compute_span_bytes(inner_axis, elements_per_read) + element_bytes_);
    for (int64_t i = 0; i < outer_axis.count; i += lines_per_read) {
      const int64_t line_count = std::min(lines_per_read, outer_axis.count - i);
      for (int64_t j = 0; j < inner_axis.count; j += elements_per_read) {
        StridedRange segment = inner_axis;
        segment.count = std::min(elements_per_read, inner_axis.count - j);
        const Bytes block_bytes = compute_span_bytes(outer_axis, line_count) +
                                  compute_span_bytes(segment, segment.count) + element_bytes_;
        source.read_bytes(
            offset + i * outer_axis.source_stride_bytes + j * inner_axis.source_stride_bytes,
            std::span(buffer).first(block_bytes));
        for (int64_t k = 0; k < line_count; ++k) {
          converter_(&buffer[k * outer_axis.source_stride_bytes], segment,
                     pixels + (i + k) * outer_axis.target_stride + j * inner_axis.target_stride);
        }
      }
    }
  }

  std::string path_;
  int64_t slice_count_;
  Extent extent_;
  int channel_count_;
  Bytes element_bytes_;
  ElementConverter converter_;
  bool is_native_float_;
  Bytes begin_offset_;
  std::shared_ptr<const DeflateStream> deflate_stream_;
  Bytes index_bytes_;
  Bytes slice_stride_bytes_ = 0;
  Bytes channel_stride_bytes_ = 0;
  Bytes row_stride_bytes_ = 0;
  Bytes column_stride_bytes_ = 0;
};

}  // namespace

Shape compute_contiguous_strides(const Shape& shape, bool is_column_major) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    const size_t axis = is_column_major ? i : shape.size() - 1 - i;
    strides[axis] = std::exchange(stride, compute_checked_offset(0, stride, shape[axis]));
  }
  return strides;
}

void transpose_slice(std::span<const float> pixels, Extent extent, float* output,
                     int64_t output_stride) {
  for (int64_t x = 0; x < extent.width; ++x) {
    for (int64_t y = 0; y < extent.height; ++y) {
      output[(x * extent.height + y) * output_stride] = pixels[y * extent.width + x];
    }
  }
}

Stack open_strided_array(const std::filesystem::path& path, const StridedArray& array,
                         const ArrayLayout& layout) {
  const bool is_signed = array.element_type.kind == NumberKind::kSigned;
  const bool is_integer = is_signed || array.element_type.kind == NumberKind::kUnsigned;
  return {.path = path,
          .reader = std::make_shared<StridedArrayReader>(path, array, layout),
          .storage_type = is_integer
                              ? get_integer_storage_type(array.element_type.size_bytes, is_signed)
                              : StorageType::kFloat,
          .layout = layout};
}

Stack open_strided_array(const std::filesystem::path& path, const StridedArray& array,
                         const ArraySelector& selector) {
  check_format(array.strides.size() == array.shape.size(),
               "the array has {} strides, expected one for each of its {} axes",
               array.strides.size(), array.shape.size());
  Shape strides;  // of the axes that are longer than 1
  for (size_t axis = 0; axis < array.shape.size(); ++axis) {
    if (array.shape[axis] > 1) strides.push_back(array.strides[axis]);
  }
  const bool is_last_axis_slowest =
      !strides.empty() && std::ranges::max_element(strides) == strides.end() - 1;
  return open_strided_array(
      path, array,
      resolve_layout(array.shape, selector,
                     is_last_axis_slowest ? MemoryOrder::kColumnMajor : MemoryOrder::kRowMajor));
}

}  // namespace denoise::io
