#include "kernels/cuda/device.h"

#include <cudnn.h>
#include <spdlog/fmt/fmt.h>

#include <map>
#include <mutex>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/runtime.h"

namespace denoise::kernels::cuda {
namespace {

cudaDeviceProp query_device_properties(int device_index) {
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, device_index));
  return properties;
}

Bytes query_free_bytes() {
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  check_cuda(cudaMemGetInfo(&free_bytes, &total_bytes));
  return static_cast<Bytes>(free_bytes);
}

DeviceInfo query_initial_device_info(int device_index) {
  constexpr Bytes kContextBytesPerMultiprocessor = 4 * kMiB;  // mostly thread stacks
  const cudaDeviceProp properties = query_device_properties(device_index);
  return {.name = properties.name,
          .has_bf16 = properties.major >= 8,
          .is_hopper = properties.major == 9,
          .initial_free_bytes = query_free_bytes(),
          .context_bytes = kContextBytesPerMultiprocessor * properties.multiProcessorCount};
}

}  // namespace

std::string get_version_string() {
  const size_t cudnn_version = cudnnGetVersion();
  return fmt::format("CUDA {}.{}, cuDNN {}.{}", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10,
                     cudnn_version / 10000, cudnn_version % 10000 / 100);
}

int get_device_count() {
  int device_count = 0;
  return cudaGetDeviceCount(&device_count) == cudaSuccess ? device_count : 0;
}

std::optional<std::string> get_device_error(int device_index) {
  int driver_version = 0;
  int device_count = 0;
  cudaDriverGetVersion(&driver_version);
  cudaError_t status = cudaGetDeviceCount(&device_count);
  if (driver_version == 0) return "no NVIDIA driver is installed; run on a machine with a GPU";
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format(
        "this build requires CUDA {}, but the driver supports {}.{}; update the driver, or rebuild "
        "with `scripts/setup --cuda 12`",
        CUDART_VERSION / 1000, driver_version / 1000, driver_version % 1000 / 10);
  }
  if (status == cudaSuccess && device_index >= device_count) {
    return fmt::format("the device index is {}, expected less than the number of visible GPUs, {}",
                       device_index, device_count);
  }
  if (status == cudaSuccess) status = cudaSetDevice(device_index);
  if (status != cudaSuccess) {
    cudaGetLastError();
    return fmt::format("CUDA initialization failed: {}; check the output of `nvidia-smi`",
                       cudaGetErrorString(status));
  }
  if (can_load_kernels()) return std::nullopt;
  const cudaDeviceProp properties = query_device_properties(device_index);
  return fmt::format(
      "this build has no code for {} (compute capability {}.{}); rebuild with `scripts/setup` on "
      "this machine",
      properties.name, properties.major, properties.minor);
}

DeviceInfo query_device(int device_index) {
  // The CUDA context is process-wide, and so is the free memory measured at its creation.
  static std::mutex mutex;
  static std::map<int, DeviceInfo> initial_info_by_device;
  const std::scoped_lock lock(mutex);
  check_cuda(cudaSetDevice(device_index));
  if (!initial_info_by_device.contains(device_index)) {
    initial_info_by_device[device_index] = query_initial_device_info(device_index);
  }
  DeviceInfo info = initial_info_by_device[device_index];
  info.free_bytes = query_free_bytes();
  return info;
}

}  // namespace denoise::kernels::cuda
