#include "io/nifti/reader.h"

#include <utility>

#include "io/samples.h"

namespace denoise::io {
namespace {

namespace fs = std::filesystem;

std::unique_ptr<const DeflateStream> open_gzip_stream(const fs::path& path) {
  const CheckedFile file(path);
  if (!file.read_leading_bytes(std::ssize(kGzipSignature)).starts_with(kGzipSignature)) return {};
  return std::make_unique<DeflateStream>(path, ByteRange{0, file.size()}, std::nullopt);
}

/// Returns the size of all voxels. Throws InputError if the file cannot contain them.
Bytes compute_voxel_bytes(const NiftiHeader& header, Bytes file_bytes, bool is_compressed) {
  constexpr int64_t kMaxDeflateRatio = 1032;
  Bytes voxel_bytes =
      compute_checked_offset(0, header.volume_count, header.element_type.size_bytes);
  for (const int64_t length : header.shape) {
    voxel_bytes = compute_checked_offset(0, voxel_bytes, length);
  }
  const Bytes end_offset = compute_checked_offset(header.data_offset, voxel_bytes, 1);
  check_format(end_offset <= file_bytes * (is_compressed ? kMaxDeflateRatio : 1),
               "the voxels end at byte {}, but the {}file size is {}", end_offset,
               is_compressed ? "compressed " : "", file_bytes);
  return voxel_bytes;
}

SampleType get_sample_type(ElementType type) {
  return {type.kind, 8 * type.size_bytes, type.is_big_endian};
}

}  // namespace

NiftiReader::NiftiReader(fs::path path, AxisOrder axis_order)
    : path_(std::move(path)),
      deflate_stream_(open_gzip_stream(path_)),
      header_(parse_nifti_header(
          deflate_stream_ ? deflate_stream_->read_leading_bytes(kMaxNiftiHeaderBytes)
                          : CheckedFile(path_).read_leading_bytes(kMaxNiftiHeaderBytes))),
      voxel_bytes_(
          compute_voxel_bytes(header_, CheckedFile(path_).size(), deflate_stream_ != nullptr)),
      slicing_(header_, axis_order) {}

ByteRange NiftiReader::locate_block(int64_t slice_index) const {
  if (!slicing_.has_contiguous_slices()) return {header_.data_offset, voxel_bytes_};
  const Bytes slice_bytes = voxel_bytes_ / get_slice_count();
  const int64_t block_index =
      slicing_.locate_first_voxel(slice_index) / get_extent().get_pixel_count();
  return {header_.data_offset + block_index * slice_bytes, slice_bytes};
}

int64_t NiftiReader::locate_row(int64_t slice_index, int64_t row) const {
  const Bytes block_offset = locate_block(slice_index).offset - header_.data_offset;
  return slicing_.locate_first_voxel(slice_index) + row * slicing_.get_row_stride() -
         block_offset / header_.element_type.size_bytes;
}

std::vector<std::byte> NiftiReader::read_bytes(ByteRange range) const {
  std::vector<std::byte> bytes(range.size);
  if (deflate_stream_) {
    run_with_read_context(
        path_, [&] { DeflateStream::Reader(*deflate_stream_).read_bytes(range.offset, bytes); });
  } else {
    File(path_, File::Mode::kRead).read_bytes(range.offset, bytes);
  }
  return bytes;
}

float NiftiReader::scale_value(float stored_value) const {
  return static_cast<float>(header_.slope * stored_value + header_.intercept);
}

float NiftiReader::unscale_value(float value) const {
  return static_cast<float>((value - header_.intercept) / header_.slope);
}

void NiftiReader::decode_region(std::span<const std::byte> block, int64_t slice_index,
                                const Rect& region, std::span<float> pixels) const {
  const int64_t column_stride = slicing_.get_column_stride();
  const int64_t width = region.extent.width;
  for (int64_t y = 0; y < region.extent.height; ++y) {
    unpack_samples(get_sample_type(header_.element_type), block.data(),
                   locate_row(slice_index, region.origin.y + y) + region.origin.x * column_stride,
                   column_stride, pixels.subspan(y * width, width));
  }
  for (float& pixel : pixels) pixel = scale_value(pixel);
}

void NiftiReader::read_region(int64_t index, const Rect& region, std::span<float> pixels) const {
  if (slicing_.has_contiguous_slices()) {
    decode_region(read_bytes(locate_block(index)), index, region, pixels);
    return;
  }
  {
    const std::scoped_lock lock(mutex_);
    if (resident_voxels_.empty()) resident_voxels_ = read_bytes(locate_block(index));
  }
  decode_region(resident_voxels_, index, region, pixels);
}

void NiftiReader::update_block(int64_t slice_index, std::span<const float> pixels,
                               std::span<std::byte> block) const {
  const auto [height, width] = get_extent();
  const SampleType sample_type = get_sample_type(header_.element_type);
  std::vector<float> source_pixels(width);
  for (int y = 0; y < height; ++y) {
    decode_region(block, slice_index, {{y, 0}, {1, width}}, source_pixels);
    const int64_t row_index = locate_row(slice_index, y);
    for (int64_t x = 0; x < width; ++x) {
      const float pixel = pixels[int64_t{y} * width + x];
      if (pixel == source_pixels[x]) continue;
      const float stored_value = unscale_value(pixel);
      pack_samples(sample_type, block.data(), row_index + x * slicing_.get_column_stride(), 1,
                   {&stored_value, 1});
    }
  }
}

void NiftiReader::quantize_values(std::span<float> values) const {
  for (float& value : values) value = unscale_value(value);
  quantize_samples(get_sample_type(header_.element_type), values);
  for (float& value : values) value = scale_value(value);
}

std::string NiftiReader::describe_slice(int64_t index) const {
  return fmt::format("slice {} of {}", index, path_.string());
}

Bytes NiftiReader::get_workspace_bytes(int thread_count) const {
  const Bytes block_bytes = locate_block(0).size;
  const Bytes decoder_bytes = deflate_stream_ ? DeflateStream::kReaderBytes : 0;
  // Only a writer allocates a second copy of the resident voxels.
  return slicing_.has_contiguous_slices() ? thread_count * (block_bytes + decoder_bytes)
                                          : block_bytes + decoder_bytes;
}

Bytes NiftiReader::get_index_bytes() const {
  return (deflate_stream_ ? DeflateStream::compute_index_bytes(header_.data_offset + voxel_bytes_)
                          : 0) +
         (slicing_.has_contiguous_slices() ? 0 : voxel_bytes_);
}

}  // namespace denoise::io
