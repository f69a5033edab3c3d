#include "platform/parallel.h"

#include <atomic>

namespace denoise::platform {
namespace {

struct ThreadPoolConfig {
  std::atomic<ParallelExecutor> executor = nullptr;
  std::atomic<int> thread_count = 1;
};

ThreadPoolConfig& get_thread_pool_config() {
  static ThreadPoolConfig config;
  return config;
}

}  // namespace

void set_parallel_executor(ParallelExecutor executor, int thread_count) {
  get_thread_pool_config().executor = executor;
  get_thread_pool_config().thread_count = thread_count;
}

int get_thread_count() { return get_thread_pool_config().thread_count; }

void parallel_for(int worker_count, const std::function<void(int)>& task) {
  const ParallelExecutor executor = get_thread_pool_config().executor;
  if (executor != nullptr && worker_count > 1) {
    executor(worker_count, task);
    return;
  }
  for (int worker_index = 0; worker_index < worker_count; ++worker_index) task(worker_index);
}

}  // namespace denoise::platform
