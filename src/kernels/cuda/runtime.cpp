#include "kernels/cuda/runtime.h"

#include <filesystem>

#include "core/error.h"

namespace denoise::kernels::cuda {

void check_cuda(cudaError_t status, std::source_location location) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // clears the error, which the next launch would report again
  if (status == cudaErrorMemoryAllocation) throw MemoryError("CUDA is out of memory");
  throw Error("CUDA failed at {}:{}: {}",
              std::filesystem::path(location.file_name()).filename().string(), location.line(),
              cudaGetErrorString(status));
}

int get_multiprocessor_count() {
  int device_index = 0;
  int multiprocessor_count = 0;
  check_cuda(cudaGetDevice(&device_index));
  check_cuda(
      cudaDeviceGetAttribute(&multiprocessor_count, cudaDevAttrMultiProcessorCount, device_index));
  return multiprocessor_count;
}

Stream create_stream(unsigned flags, bool is_high_priority) {
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithPriority(&stream, flags, is_high_priority ? -1 : 0));
  return Stream(stream);
}

Event create_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreateWithFlags(&event, flags));
  return Event(event);
}

DeviceMemory allocate_device_memory(size_t size_bytes) {
  void* data = nullptr;
  check_cuda(cudaMalloc(&data, size_bytes));
  return DeviceMemory(data);
}

PinnedMemory allocate_pinned_memory(size_t size_bytes) {
  void* data = nullptr;
  check_cuda(cudaMallocHost(&data, size_bytes));
  return PinnedMemory(data);
}

}  // namespace denoise::kernels::cuda
