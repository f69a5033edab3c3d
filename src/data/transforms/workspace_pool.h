#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <span>
#include <vector>

#include "core/bytes.h"
#include "platform/mapped_buffer.h"

namespace denoise::data {

/// A fixed set of scratch buffers, which bounds memory regardless of the thread count. Thread-safe.
class WorkspacePool {
 public:
  /// Each of the `buffer_count` buffers is page-aligned and has `float_count` elements.
  WorkspacePool(int buffer_count, int64_t float_count);

  /// Blocks until a buffer is free, and calls `callback` with exclusive access to it.
  void run_with_buffer(const std::function<void(std::span<float>)>& callback);

  /// Makes the free buffers resident. Only the first call has an effect.
  void prefault_buffers();

  [[nodiscard]] Bytes get_size_bytes() const { return size_bytes_; }

 private:
  Bytes size_bytes_;
  platform::MappedBuffer storage_;
  std::vector<std::span<float>> free_buffers_;
  std::mutex mutex_;
  std::condition_variable buffer_released_;
  bool is_prefaulted_ = false;
};

}  // namespace denoise::data
