#pragma once

#include <vector>

#include "core/bytes.h"

namespace denoise::planner {

/// A best-fit allocator of offsets into one buffer; it owns no memory. The same call sequence
/// yields the same offsets, so a dry run determines the buffer size exactly. Not thread-safe.
class Arena {
 public:
  /// Returns the offset of the smallest sufficient free block, or extends the arena.
  Bytes allocate(Bytes size_bytes);

  /// The arguments must describe a live allocation.
  void release(Bytes offset, Bytes size_bytes);

  /// Releases all allocations and zeroes the peak.
  void reset();

  /// The buffer size that the allocations since the last reset require.
  [[nodiscard]] Bytes get_peak_bytes() const { return peak_bytes_; }

 private:
  struct FreeBlock {
    Bytes offset = 0;
    Bytes size_bytes = 0;
  };

  std::vector<FreeBlock> free_blocks_;  // sorted by offset, coalesced, and below end_offset_
  Bytes end_offset_ = 0;
  Bytes peak_bytes_ = 0;
};

}  // namespace denoise::planner
