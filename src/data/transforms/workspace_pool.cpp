#include "data/transforms/workspace_pool.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace denoise::data {

WorkspacePool::WorkspacePool(int buffer_count, int64_t float_count)
    : size_bytes_(buffer_count * platform::MappedBuffer::compute_mapped_bytes(float_count)) {
  const std::span<float> storage = storage_.reserve_floats(size_bytes_ / Bytes{sizeof(float)});
  for (int index = 0; index < buffer_count; ++index) {
    free_buffers_.push_back(storage.subspan(storage.size() / buffer_count * index, float_count));
  }
}

void WorkspacePool::run_with_buffer(const std::function<void(std::span<float>)>& callback) {
  std::unique_lock lock(mutex_);
  buffer_released_.wait(lock, [this] { return !free_buffers_.empty(); });
  std::span<float> buffer = free_buffers_.back();
  free_buffers_.pop_back();
  lock.unlock();
  const auto release_buffer = [this](const std::span<float>* acquired_buffer) {
    const std::scoped_lock release_lock(mutex_);
    free_buffers_.push_back(*acquired_buffer);
    buffer_released_.notify_one();
  };
  const std::unique_ptr<std::span<float>, decltype(release_buffer)> guard(&buffer, release_buffer);
  callback(buffer);
}

void WorkspacePool::prefault_buffers() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(is_prefaulted_, true)) return;
  for (const std::span<float> buffer : free_buffers_) std::ranges::fill(buffer, 0);
}

}  // namespace denoise::data
