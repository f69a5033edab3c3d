#include "io/hdf5/chunk_map.h"

#include <algorithm>
#include <array>

namespace denoise::io {
namespace {

constexpr Bytes kChunkElementBytes = sizeof(float);

/// Reads a rectangle of floats at `offset`. `source_stride` and `target_stride` are in floats.
void read_strided_rows(const File& file, Bytes offset, int64_t source_stride, Extent extent,
                       float* pixels, int64_t target_stride) {
  const auto read_floats = [&](int64_t row_index, float* values, int64_t value_count) {
    file.read_bytes(offset + row_index * source_stride * kChunkElementBytes,
                    std::as_writable_bytes(std::span(values, value_count)));
  };
  if (source_stride == extent.width && target_stride == extent.width) {
    read_floats(0, pixels, extent.get_pixel_count());
    return;
  }
  // One system call for many rows, including the gaps between them, is cheaper than one per row.
  constexpr int64_t kBufferFloatCount = 16384;
  const int64_t rows_per_read = kBufferFloatCount / source_stride;
  if (rows_per_read < 4) {
    for (int64_t y = 0; y < extent.height; ++y) {
      read_floats(y, pixels + y * target_stride, extent.width);
    }
    return;
  }
  std::array<float, kBufferFloatCount> buffer;  // NOLINT(*-member-init): written before use
  for (int64_t y = 0; y < extent.height; y += rows_per_read) {
    const int64_t row_count = std::min(rows_per_read, extent.height - y);
    read_floats(y, buffer.data(), (row_count - 1) * source_stride + extent.width);
    for (int64_t i = 0; i < row_count; ++i) {
      std::copy_n(&buffer[i * source_stride], extent.width, pixels + (y + i) * target_stride);
    }
  }
}

}  // namespace

ChunkMap::ChunkMap(const ChunkGrid& grid, std::span<const Bytes> chunk_offsets) : grid_(grid) {
  const Bytes chunk_bytes = grid.get_elements_per_chunk() * kChunkElementBytes;
  for (int64_t i = 0; i < std::ssize(chunk_offsets); ++i) {
    if (i == 0 || chunk_offsets[i] != chunk_offsets[i - 1] + chunk_bytes) {
      runs_.push_back({i, chunk_offsets[i]});
    }
  }
  runs_.shrink_to_fit();
}

Bytes ChunkMap::get_chunk_offset(int64_t chunk_index) const {
  const ChunkRun& run =
      *std::prev(std::ranges::upper_bound(runs_, chunk_index, {}, &ChunkRun::first_chunk_index));
  return run.offset + (chunk_index - run.first_chunk_index) * grid_.get_elements_per_chunk() *
                          kChunkElementBytes;
}

void ChunkMap::read_region(const File& file, int64_t slice_index, const Rect& region,
                           std::span<float> pixels) const {
  const Extent chunk_extent = grid_.chunk_extent;
  const auto [origin, extent] = region;
  const int64_t plane_offset =  // in floats, within a chunk
      slice_index % grid_.slices_per_chunk * chunk_extent.get_pixel_count();
  for (int y = 0, height = 0; y < extent.height; y += height) {
    const int row_offset = (origin.y + y) % chunk_extent.height;
    height = std::min(chunk_extent.height - row_offset, extent.height - y);
    for (int x = 0, width = 0; x < extent.width; x += width) {
      const int column_offset = (origin.x + x) % chunk_extent.width;
      width = std::min(chunk_extent.width - column_offset, extent.width - x);
      const Bytes offset =
          get_chunk_offset(grid_.get_chunk_index(slice_index, origin.y + y, origin.x + x)) +
          (plane_offset + int64_t{row_offset} * chunk_extent.width + column_offset) *
              kChunkElementBytes;
      read_strided_rows(file, offset, chunk_extent.width, {height, width},
                        &pixels[int64_t{y} * extent.width + x], extent.width);
    }
  }
}

}  // namespace denoise::io
