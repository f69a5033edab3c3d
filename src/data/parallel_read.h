#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "platform/mapped_buffer.h"
#include "platform/parallel.h"

namespace denoise::data {

/// Calls `read_item(index, buffer)` concurrently for each index in [0, `item_count`), with one
/// buffer per thread. The memory plan excludes these buffers, so a large `buffer_pixel_count`
/// limits the thread count.
inline void read_in_parallel(
    int64_t item_count, int64_t buffer_pixel_count,
    const std::function<void(int64_t, platform::MappedBuffer&)>& read_item) {
  constexpr int64_t kMaxResidentPixelCount = int64_t{1} << 20;
  const auto worker_count = std::clamp<int64_t>(kMaxResidentPixelCount / buffer_pixel_count, 1,
                                                platform::get_thread_count());
  platform::parallel_for(static_cast<int>(worker_count), [&](int worker_index) {
    platform::MappedBuffer buffer;
    for (int64_t index = worker_index; index < item_count; index += worker_count) {
      read_item(index, buffer);
    }
  });
}

}  // namespace denoise::data
