#pragma once

// Device selection and the thread pool. The thread pool is LibTorch's, and so is process-wide.

#include <c10/core/Device.h>

#include <optional>
#include <string>

#include "distributed/communicator.h"
#include "engine/options.h"

namespace denoise::engine {

/// Sets the thread count to `options.thread_count`, else to OMP_NUM_THREADS, else to this rank's
/// fraction of the usable cores. A collective; call it before starting any other work.
void initialize_threads(const EngineOptions& options, distributed::Communicator& communicator);

/// Uses LibTorch's default thread count unless initialize_threads has been called. Thread-safe.
void initialize_default_threads();

/// Adopts LibTorch's current thread count, for the engines that are constructed afterwards.
void update_thread_count();

/// The GPU that `device` (auto, cpu, cuda or cuda:N) selects; it may be unusable. The ranks of a
/// node are assigned to its GPUs round-robin.
std::optional<int> select_gpu_index(const std::string& device,
                                    const distributed::Communicator& communicator);

/// Calls initialize_threads and returns the device that `options.device` selects. Throws InputError
/// if that is an unusable GPU, including under `auto`.
c10::Device initialize_device(const EngineOptions& options,
                              distributed::Communicator& communicator);

/// "CPU, 2 threads, AVX2" or "NVIDIA T4".
std::string describe_device(c10::Device device);

/// Blocks until the device has completed all queued work.
void synchronize_device(c10::Device device);

}  // namespace denoise::engine
