#include "data/content_hash.h"

#include <algorithm>
#include <span>

#include "platform/mapped_buffer.h"

namespace denoise::data {
namespace {

constexpr int kHashedCropSize = 16;
constexpr int64_t kMinHashedSliceCount = 4;
constexpr int64_t kMaxHashedSliceCount = 512;  // covers each shard of LoDoPaB-CT at least once

/// Hashes the center crops of up to `max_sample_count` evenly spaced slices.
void hash_center_crops(Hasher& hasher, const io::SliceReader& reader, int64_t max_sample_count,
                       int max_crop_size) {
  platform::MappedBuffer buffer;
  const int64_t slice_count = reader.get_slice_count();
  const int64_t sample_count = std::min(max_sample_count, slice_count);
  for (int64_t sample_index = 0; sample_index < sample_count; ++sample_index) {
    const int64_t slice_index =
        sample_index * (slice_count - 1) / std::max<int64_t>(1, sample_count - 1);
    const Rect crop = io::compute_center_crop(reader.get_slice_extent(slice_index), max_crop_size);
    const std::span<float> pixels =
        buffer.reserve_floats(reader.get_channel_count() * crop.extent.get_pixel_count());
    io::read_finite_region(reader, slice_index, crop, pixels);
    hasher.update(std::as_bytes(pixels));
  }
}

}  // namespace

Hasher hash_file_identity(const std::filesystem::path& path, const io::SliceReader& reader) {
  Hasher hasher;
  hasher.update(path.filename().string())
      .update(std::filesystem::file_size(path))
      .update(std::filesystem::last_write_time(path).time_since_epoch().count());
  hash_center_crops(hasher, reader, 1, kHashedCropSize);
  return hasher;
}

void hash_content(Hasher& hasher, const io::SliceReader& reader) {
  const int64_t slice_count = reader.get_slice_count();
  const Extent extent = reader.get_extent();
  hasher.update(slice_count).update(extent.height).update(extent.width);
  if (slice_count * extent.get_pixel_count() <= kMaxScanPixelCount) {
    hash_center_crops(hasher, reader, slice_count, kMaxImageSide);
    return;
  }
  // Reading a crop can require decoding the full image, so fewer large images are sampled.
  const int64_t sample_count = std::clamp(2 * kMaxScanPixelCount / extent.get_pixel_count(),
                                          kMinHashedSliceCount, kMaxHashedSliceCount);
  hash_center_crops(hasher, reader, sample_count, kHashedCropSize);
}

}  // namespace denoise::data
