#pragma once

// Predicated global memory accesses. Offsets are in 16-byte vectors. A negative offset disables the
// access without a branch, and a disabled load returns zero.

#include "kernels/cuda/common.cuh"
#include "kernels/cuda/hopper/wgmma.cuh"

namespace denoise::kernels::cuda::hopper {

/// A scheduling barrier. Under register pressure, ptxas would move each preceding load to its first
/// use, which exposes the latency of every load.
__device__ __forceinline__ void fence_loads() { __syncwarp(); }

__device__ __forceinline__ uint4 load_vector(const void* base, int offset) {
  uint4 value{};
  asm volatile(
      "{ .reg .pred p; setp.ge.s32 p, %5, 0;"
      "@p ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4]; }"
      : "+r"(value.x), "+r"(value.y), "+r"(value.z), "+r"(value.w)
      : "l"(static_cast<const uint4*>(base) + offset), "r"(offset));
  return value;
}

__device__ __forceinline__ uint32_t load_pair(const void* base, int offset) {
  uint32_t value = 0;
  asm volatile("{ .reg .pred p; setp.ge.s32 p, %2, 0; @p ld.global.u32 %0, [%1]; }"
               : "+r"(value)
               : "l"(static_cast<const uint4*>(base) + offset), "r"(offset));
  return value;
}

__device__ __forceinline__ void store_vector(void* base, int offset, uint4 value) {
  asm volatile(
      "{ .reg .pred p; setp.ge.s32 p, %5, 0; @p st.global.v4.u32 [%4], {%0, %1, %2, %3}; }" ::"r"(
          value.x),
      "r"(value.y), "r"(value.z), "r"(value.w), "l"(static_cast<uint4*>(base) + offset),
      "r"(offset));
}

/// No other thread accesses this pair; the atomic addition only avoids the latency of a load.
template <bool kAccumulate>
__device__ __forceinline__ void store_pair(void* base, int offset, uint32_t value) {
  uint4* address = static_cast<uint4*>(base) + offset;
  if constexpr (kAccumulate) {
    asm volatile(
        "{ .reg .pred p; setp.ge.s32 p, %2, 0; @p red.global.add.noftz.bf16x2 [%0], %1; }" ::"l"(
            address),
        "r"(value), "r"(offset));
  } else {
    asm volatile(
        "{ .reg .pred p; setp.ge.s32 p, %2, 0; @p st.global.u32 [%0], %1; }" ::"l"(address),
        "r"(value), "r"(offset));
  }
}

/// Loads one vector's channels from the optional, 16-byte aligned array `source`.
__device__ __forceinline__ void load_coefficients(const float* source, int vector_index,
                                                  float default_value,
                                                  float (&coefficients)[kVectorSize]) {
  alignas(16) float aligned_values[kVectorSize];
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    reinterpret_cast<float4*>(aligned_values)[i] =
        source != nullptr ? __ldg(reinterpret_cast<const float4*>(source) + 2 * vector_index + i)
                          : float4{default_value, default_value, default_value, default_value};
  }
#pragma unroll
  for (int lane = 0; lane < kVectorSize; ++lane) coefficients[lane] = aligned_values[lane];
}

}  // namespace denoise::kernels::cuda::hopper
