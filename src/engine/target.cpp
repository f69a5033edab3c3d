#include "engine/target.h"

#include <utility>

#include "kernels/cuda/backend.h"
#include "kernels/cuda/device.h"
#include "kernels/libtorch/backend.h"
#include "kernels/libtorch/standalone_backend.h"
#include "platform/parallel.h"

namespace denoise::engine {

planner::Target make_target(const EngineOptions& options, bool is_gpu, bool has_bf16) {
  planner::Target target{.is_gpu = is_gpu,
                         .use_libtorch = options.execution_mode == ExecutionMode::kLibtorch,
                         .thread_count = platform::get_thread_count(),
                         .is_deterministic = options.is_deterministic};
  // On a CPU, the fp32 Winograd convolution is faster than a direct bf16 convolution.
  if (!is_gpu || options.precision == Precision::kFp32 ||
      options.execution_mode == ExecutionMode::kAutograd) {
    return target;
  }
  const bool use_bf16 =
      options.precision == Precision::kAuto ? has_bf16 : options.precision == Precision::kBf16;
  target.dtype = use_bf16 ? graph::DType::kBFloat16 : graph::DType::kFloat16;
  return target;
}

planner::Target make_target(const EngineOptions& options, c10::Device device) {
  if (device.is_cpu()) return make_target(options, false, false);
  if (kernels::cuda::get_device_error(device.index())) {
    planner::Target target = make_target(options, true, options.precision == Precision::kBf16);
    target.use_libtorch = true;
    return target;
  }
  const kernels::cuda::DeviceInfo device_info = kernels::cuda::query_device(device.index());
  planner::Target target = make_target(options, true, device_info.has_bf16);
  target.is_hopper = device_info.is_hopper;
  return target;
}

std::unique_ptr<kernels::Backend> create_backend(const planner::Target& target,
                                                 c10::Device device) {
  if (target.is_gpu && kernels::cuda::get_device_error(device.index())) {
    return kernels::libtorch::create_standalone_backend(device);
  }
  auto native_backend = target.is_gpu
                            ? kernels::cuda::create_backend(device.index(), target.is_deterministic)
                            : kernels::create_cpu_backend(target.thread_count);
  return kernels::libtorch::wrap_backend(std::move(native_backend), device);
}

}  // namespace denoise::engine
