#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

namespace denoise::platform {

/// Starts a thread that calls `task` after each `period`. Destroying the returned thread
/// interrupts its wait and joins it. `task` must not throw.
template <typename Task>
std::jthread start_periodic_thread(std::chrono::milliseconds period, Task task) {
  return std::jthread([period, task = std::move(task)](const std::stop_token& stop_token) mutable {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any condition;
    const auto is_stop_requested = [&stop_token] { return stop_token.stop_requested(); };
    while (!condition.wait_for(lock, stop_token, period, is_stop_requested)) task();
  });
}

}  // namespace denoise::platform
