#pragma once

#include <cstdint>

#include "core/bytes.h"
#include "kernels/kernel.h"

namespace denoise::kernels::cpu {

/// Assigns consecutive offsets, aligned to kAlignment, to the float arrays of one buffer. Sizes and
/// offsets are in floats.
class BufferLayout {
 public:
  /// Returns the offset of the new array.
  int64_t add_array(int64_t float_count) {
    const int64_t offset = size_;
    size_ += round_up(float_count, kAlignment / Bytes{sizeof(float)});
    return offset;
  }

  [[nodiscard]] int64_t size() const { return size_; }

 private:
  int64_t size_ = 0;
};

}  // namespace denoise::kernels::cpu
