#pragma once

#include <cstdint>
#include <span>

namespace denoise::io {

/// Writes one stack of slices atomically: the output path exists only after commit().
/// Not thread-safe.
class SliceWriter {
 public:
  SliceWriter() = default;
  SliceWriter(const SliceWriter&) = delete;
  SliceWriter& operator=(const SliceWriter&) = delete;
  virtual ~SliceWriter() = default;

  /// `pixels` is a full slice, [C, height, width], in the units and orientation of the format's
  /// reader. Call it once for each slice, in ascending order of `index`.
  virtual void write_slice(int64_t index, std::span<const float> pixels) = 0;

  virtual void commit() = 0;
};

}  // namespace denoise::io
