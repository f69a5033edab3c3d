#pragma once

// Fork-join parallelism for libraries that do not link LibTorch. The thread pool is process-wide,
// as LibTorch's is. All functions are thread-safe.

#include <functional>

namespace denoise::platform {

/// Calls `task(worker_index)` for each index in [0, worker_count) and waits for all calls.
using ParallelExecutor = void (*)(int worker_count, const std::function<void(int)>& task);

/// Sets the thread pool of parallel_for. Without an executor, tasks run sequentially.
void set_parallel_executor(ParallelExecutor executor, int thread_count);

/// Returns the number of tasks that can run concurrently.
int get_thread_count();

/// Calls `task(worker_index)` for each index in [0, worker_count). Calls may be concurrent or
/// sequential, so they must not wait for each other. Results that depend only on `worker_index`
/// and `worker_count` are bitwise reproducible.
void parallel_for(int worker_count, const std::function<void(int)>& task);

}  // namespace denoise::platform
