#pragma once

#include <cstdint>
#include <span>

#include "core/bytes.h"

namespace denoise::platform {

/// A float buffer in an anonymous memory mapping, unmapped on destruction. Memory from malloc
/// would stay in the arena of the thread that freed it, which the memory plan cannot account for.
/// Not thread-safe.
class MappedBuffer {
 public:
  MappedBuffer() = default;
  ~MappedBuffer() { unmap(); }
  MappedBuffer(const MappedBuffer&) = delete;
  MappedBuffer& operator=(const MappedBuffer&) = delete;

  /// Returns a view of `float_count` floats. If the mapping must grow, its content is discarded
  /// and earlier views are invalidated. Throws MemoryError.
  std::span<float> reserve_floats(int64_t float_count);

  /// Returns the size of the mapping for `float_count` floats, a multiple of the page size.
  static Bytes compute_mapped_bytes(int64_t float_count);

 private:
  void unmap();

  float* data_ = nullptr;
  Bytes capacity_bytes_ = 0;
};

}  // namespace denoise::platform
