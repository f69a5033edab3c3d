#pragma once

// Wrappers of Hopper's warpgroup matrix instructions (wgmma) and the related synchronization.
//
// A warpgroup is four warps. Each warp has 16 of the 64 rows of A and of the accumulator. With
// r = lane / 4 and c = 2 * (lane % 4), a thread has the element pairs of A at (r, c), (r + 8, c),
// (r, c + 8) and (r + 8, c + 8), and the pairs at (r, c) and (r + 8, c) of every eight accumulator
// columns.

#include <cuda_bf16.h>

#include <cstdint>

namespace denoise::kernels::cuda::hopper {

inline constexpr int kWarpgroupSize = 128;

/// The unit of memory access, called a vector: eight bf16 channels of one pixel.
inline constexpr int kVectorBytes = 16;
inline constexpr int kVectorSize = 8;

/// Informs the compiler that `value` is equal in all lanes of the warp.
__device__ __forceinline__ int make_warp_uniform(int value) { return __shfl_sync(~0U, value, 0); }

__device__ __forceinline__ int get_warpgroup_index() {
  return make_warp_uniform(threadIdx.x / kWarpgroupSize);
}

/// Returns the thread's index within its warpgroup. The read is volatile; otherwise the compiler
/// would hoist all derived values, which would occupy registers that the accumulators require.
__device__ __forceinline__ int get_local_thread_index() {
  unsigned thread_index = 0;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread_index));
  return thread_index % kWarpgroupSize;
}

__device__ __forceinline__ uint32_t get_shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Describes B in shared memory, without swizzling: core matrices of eight adjacent vectors, at
/// arbitrary strides. Adding n to a descriptor advances it by n vectors, which selects a tap.
__device__ __forceinline__ uint64_t make_matrix_descriptor(uint32_t address,
                                                           uint32_t k_stride_bytes,
                                                           uint32_t n_stride_bytes) {
  return address / kVectorBytes | uint64_t{k_stride_bytes / kVectorBytes} << 16 |
         uint64_t{n_stride_bytes / kVectorBytes} << 32;
}

/// Orders register accesses with wgmma. Required before the first wgmma, and after each change to
/// the registers of A.
__device__ __forceinline__ void fence_wgmma() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void commit_wgmma_group() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int kMaxPendingCount>
__device__ __forceinline__ void wait_wgmma_groups() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kMaxPendingCount) : "memory");
}

/// Prevents the compiler from moving accesses to `accumulators` across this point.
template <int kCount>
__device__ __forceinline__ void fence_accumulators(float (&accumulators)[kCount]) {
#pragma unroll
  for (float& value : accumulators) asm volatile("" : "+f"(value)::"memory");
}

/// Followed by a barrier, makes stores to shared memory visible to wgmma.
__device__ __forceinline__ void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Waits at a named barrier of kThreadCount threads.
template <int kThreadCount>
__device__ __forceinline__ void sync_barrier(int barrier_id) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier_id), "n"(kThreadCount) : "memory");
}

#define DENOISE_D_OPERANDS(i)                                                                 \
  "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), \
      "+f"(d[i + 6]), "+f"(d[i + 7])
#define DENOISE_AB_OPERANDS "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b), "n"(int{kIsBTransposed})

/// Issues d += a * b asynchronously, with A of 64 x 16 and B of 16 x (2 * kCount). The vectors of B
/// extend along n if kIsBTransposed, and otherwise along k.
template <bool kIsBTransposed, int kCount>
__device__ __forceinline__ void issue_wgmma(float (&d)[kCount], const uint4& a, uint64_t b) {
  static_assert(kCount == 40 || kCount == 48 || kCount == 128);
  if constexpr (kCount == 40) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n80k16.f32.bf16.bf16 {"
        "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
        "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
        "%32, %33, %34, %35, %36, %37, %38, %39}, "
        "{%40, %41, %42, %43}, %44, 1, 1, 1, %45;"
        : DENOISE_D_OPERANDS(0), DENOISE_D_OPERANDS(8), DENOISE_D_OPERANDS(16),
          DENOISE_D_OPERANDS(24), DENOISE_D_OPERANDS(32)
        : DENOISE_AB_OPERANDS);
  } else if constexpr (kCount == 48) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n96k16.f32.bf16.bf16 {"
        "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
        "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
        "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47}, "
        "{%48, %49, %50, %51}, %52, 1, 1, 1, %53;"
        : DENOISE_D_OPERANDS(0), DENOISE_D_OPERANDS(8), DENOISE_D_OPERANDS(16),
          DENOISE_D_OPERANDS(24), DENOISE_D_OPERANDS(32), DENOISE_D_OPERANDS(40)
        : DENOISE_AB_OPERANDS);
  } else {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16 {"
        "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
        "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
        "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
        "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, "
        "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, "
        "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, "
        "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, "
        "%111, "
        "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, "
        "%127}, "
        "{%128, %129, %130, %131}, %132, 1, 1, 1, %133;"
        : DENOISE_D_OPERANDS(0), DENOISE_D_OPERANDS(8), DENOISE_D_OPERANDS(16),
          DENOISE_D_OPERANDS(24), DENOISE_D_OPERANDS(32), DENOISE_D_OPERANDS(40),
          DENOISE_D_OPERANDS(48), DENOISE_D_OPERANDS(56), DENOISE_D_OPERANDS(64),
          DENOISE_D_OPERANDS(72), DENOISE_D_OPERANDS(80), DENOISE_D_OPERANDS(88),
          DENOISE_D_OPERANDS(96), DENOISE_D_OPERANDS(104), DENOISE_D_OPERANDS(112),
          DENOISE_D_OPERANDS(120)
        : DENOISE_AB_OPERANDS);
  }
}

#undef DENOISE_D_OPERANDS
#undef DENOISE_AB_OPERANDS

__device__ __forceinline__ float2 unpack_bf16_pair(uint32_t pair) {
  return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
}

__device__ __forceinline__ uint32_t pack_bf16_pair(float low, float high) {
  const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
  return *reinterpret_cast<const uint32_t*>(&pair);
}

}  // namespace denoise::kernels::cuda::hopper
