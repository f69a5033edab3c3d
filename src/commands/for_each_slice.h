#pragma once

#include <atomic>
#include <cstdint>

#include "platform/parallel.h"
#include "platform/progress_bar.h"

namespace denoise::commands {

/// Calls `function(slice_index)` for each index in [0, slice_count), concurrently on all threads.
/// Advances `progress_bar` from `completed_slice_count`, then adds `slice_count` to
/// `completed_slice_count`.
template <typename Function>
void for_each_slice(int64_t slice_count, platform::ProgressBar& progress_bar,
                    int64_t& completed_slice_count, const Function& function) {
  std::atomic<int64_t> next_index = 0;
  platform::parallel_for(platform::get_thread_count(), [&](int worker_index) {
    for (int64_t index = next_index++; index < slice_count; index = next_index++) {
      function(index);
      if (worker_index == 0) progress_bar.update(completed_slice_count + index + 1);
    }
  });
  completed_slice_count += slice_count;
}

}  // namespace denoise::commands
