#pragma once

// Error checking and RAII handles for the CUDA runtime. All functions act on the current device.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <source_location>
#include <type_traits>

namespace denoise::kernels::cuda {

/// Throws MemoryError for cudaErrorMemoryAllocation, and Error for any other failure.
void check_cuda(cudaError_t status,
                std::source_location location = std::source_location::current());

template <typename Handle, auto kDestroy>
struct HandleDeleter {
  void operator()(Handle handle) const { kDestroy(handle); }
};

/// Owns a CUDA or cuDNN handle, as in UniqueHandle<cudaEvent_t, cudaEventDestroy>.
template <typename Handle, auto kDestroy>
using UniqueHandle =
    std::unique_ptr<std::remove_pointer_t<Handle>, HandleDeleter<Handle, kDestroy>>;

using Stream = UniqueHandle<cudaStream_t, cudaStreamDestroy>;
using Event = UniqueHandle<cudaEvent_t, cudaEventDestroy>;
using DeviceMemory = UniqueHandle<void*, cudaFree>;
using PinnedMemory = UniqueHandle<void*, cudaFreeHost>;

int get_multiprocessor_count();

Stream create_stream(unsigned flags, bool is_high_priority = false);
Event create_event(unsigned flags);
DeviceMemory allocate_device_memory(size_t size_bytes);
PinnedMemory allocate_pinned_memory(size_t size_bytes);

}  // namespace denoise::kernels::cuda
