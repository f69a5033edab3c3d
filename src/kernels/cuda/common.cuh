#pragma once

// Device functions and launch helpers for all .cu files.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>

#include "kernels/cuda/footprint.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/runtime.h"
#include "kernels/elementwise.h"

namespace denoise::kernels::cuda {

inline constexpr int kThreadsPerBlock = 256;

namespace math {

struct ScalarMath {
  DENOISE_HOST_DEVICE static float mul(float a, float b) { return a * b; }
  DENOISE_HOST_DEVICE static float fma(float a, float b, float c) { return fmaf(a, b, c); }
  DENOISE_HOST_DEVICE static float select_positive(float condition, float if_true, float if_false) {
    return condition > 0 ? if_true : if_false;
  }
};

DENOISE_DEFINE_ELEMENTWISE(ScalarMath)

}  // namespace math

/// Calls `function` with `data` cast to a pointer to the element type of `dtype`.
#pragma nv_exec_check_disable
template <typename Function>
DENOISE_HOST_DEVICE void dispatch_dtype(const void* data, DType dtype, Function function) {
  void* address = const_cast<void*>(data);
  if (dtype == DType::kBFloat16) {
    function(static_cast<__nv_bfloat16*>(address));
  } else if (dtype == DType::kFloat16) {
    function(static_cast<__half*>(address));
  } else {
    function(static_cast<float*>(address));
  }
}

__device__ __forceinline__ float load_element(const void* data, DType dtype, int64_t index) {
  float value = 0;
  dispatch_dtype(data, dtype, [&](auto* elements) { value = elements[index]; });
  return value;
}

__device__ __forceinline__ void store_element(void* data, DType dtype, int64_t index, float value) {
  dispatch_dtype(data, dtype, [&](auto* elements) { elements[index] = value; });
}

__device__ __forceinline__ float load_or_default(const float* values, int index,
                                                 float default_value) {
  return values != nullptr ? values[index] : default_value;
}

/// Returns the offset of the view's first channel at pixel (y, x), in elements.
__device__ __forceinline__ int64_t compute_pixel_offset(const TensorView& view, int slice_index,
                                                        int y, int x) {
  const int64_t row = int64_t{slice_index} * view.stored_extent.height + view.origin.y + y;
  return (row * view.stored_extent.width + view.origin.x + x) * view.spec.channel_count +
         view.first_channel;
}

__device__ __forceinline__ int64_t get_global_thread_index() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

inline unsigned compute_block_count(int64_t thread_count) {
  return static_cast<unsigned>(ceil_div(thread_count, kThreadsPerBlock));
}

/// Returns gridDim.x for a kernel with a grid-stride loop: `requested_block_count`, limited so that
/// all blocks are resident at once. `grid_height` is gridDim.y.
template <auto kKernel>
unsigned compute_grid_width(int64_t requested_block_count, int grid_height) {
  static const int resident_block_count = [] {
    int blocks_per_multiprocessor = 0;
    check_cuda(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_per_multiprocessor, kKernel,
                                                             kThreadsPerBlock, 0));
    return get_multiprocessor_count() * blocks_per_multiprocessor;
  }();
  const int max_width = std::clamp(resident_block_count / grid_height, 1, kMaxReductionBlockCount);
  return static_cast<unsigned>(std::min<int64_t>(requested_block_count, max_width));
}

}  // namespace denoise::kernels::cuda
