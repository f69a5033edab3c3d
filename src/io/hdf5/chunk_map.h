#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/extent.h"
#include "io/file.h"

namespace denoise::io {

/// A stack divided into equal chunks, indexed in row-major order. A contiguous array is one chunk.
struct ChunkGrid {
  int64_t slice_count = 0;
  Extent slice_extent;
  int64_t slices_per_chunk = 1;
  Extent chunk_extent;

  [[nodiscard]] int64_t get_row_count() const {
    return ceil_div(slice_extent.height, chunk_extent.height);
  }
  [[nodiscard]] int64_t get_column_count() const {
    return ceil_div(slice_extent.width, chunk_extent.width);
  }
  [[nodiscard]] int64_t get_chunk_count() const {
    return ceil_div(slice_count, slices_per_chunk) * get_row_count() * get_column_count();
  }
  [[nodiscard]] int64_t get_elements_per_chunk() const {
    return slices_per_chunk * chunk_extent.get_pixel_count();
  }

  /// The index of the chunk that contains pixel (`y`, `x`) of slice `slice_index`.
  [[nodiscard]] int64_t get_chunk_index(int64_t slice_index, int64_t y, int64_t x) const {
    const int64_t row_index =
        slice_index / slices_per_chunk * get_row_count() + y / chunk_extent.height;
    return row_index * get_column_count() + x / chunk_extent.width;
  }
};

/// Reads regions of uncompressed float32 chunks directly from their file, without the HDF5 library
/// and its lock. Immutable.
class ChunkMap {
 public:
  /// `chunk_offsets` are the file offsets of the first chunks. Later chunks must not be read.
  ChunkMap(const ChunkGrid& grid, std::span<const Bytes> chunk_offsets);

  void read_region(const File& file, int64_t slice_index, const Rect& region,
                   std::span<float> pixels) const;

  /// The size of the map if no two chunks are adjacent in the file. 2% of that is typical.
  static Bytes compute_max_bytes(const ChunkGrid& grid) {
    return grid.get_chunk_count() * Bytes{sizeof(ChunkRun)};
  }

 private:
  /// Consecutive chunks that are contiguous in the file.
  struct ChunkRun {
    int64_t first_chunk_index = 0;
    Bytes offset = 0;
  };

  [[nodiscard]] Bytes get_chunk_offset(int64_t chunk_index) const;

  ChunkGrid grid_;
  std::vector<ChunkRun> runs_;
};

}  // namespace denoise::io
