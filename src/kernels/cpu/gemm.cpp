#include "kernels/cpu/gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace denoise::kernels::cpu::HWY_NAMESPACE {
namespace {

// AVX-512 and AArch64 have 32 vector registers; the other targets have 16.
constexpr int kMaxPanelVectorCount = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

// Blocking of the inner dimension, which bounds the rounding error and the working set of a panel.
constexpr int64_t kMaxBlockDepth = 64;

/// The rows of one panel that remain to be computed, for one block of the inner dimension.
struct PanelBlock {
  StridedMatrix a;
  PanelMatrix b;
  PanelMatrix c;
  int64_t row_count;
  int64_t depth;
  bool accumulate;
  const float* prefetch_address;
  int64_t prefetch_stride;  // floats per step of `depth`
};

/// Accumulates the first kRowCount rows of `block` in registers, and removes them from `block`.
template <int kRowCount, int kVectorCount>
HWY_INLINE void run_micro_kernel(PanelBlock& block, Prefetcher& prefetcher) {
  prefetcher.issue_prefetches(block.depth * (kRowCount * kVectorCount * kLaneCount));
  Vector sums[kRowCount][kVectorCount];
  DENOISE_UNROLL
  for (int i = 0; i < kRowCount; ++i) {
    DENOISE_UNROLL
    for (int j = 0; j < kVectorCount; ++j) sums[i][j] = get_zero_vector();
  }
  const float* a = block.a.data;
  const float* b = block.b.data;
  for (int64_t k = block.depth; k > 0; --k, a += block.a.column_stride, b += block.b.row_stride) {
    __builtin_prefetch(block.prefetch_address, 0, 2);
    block.prefetch_address += block.prefetch_stride;
    Vector b_row[kVectorCount];
    DENOISE_UNROLL
    for (int j = 0; j < kVectorCount; ++j) b_row[j] = load_vector(b + j * kLaneCount);
    DENOISE_UNROLL
    for (int i = 0; i < kRowCount; ++i) {
      const Vector a_element = broadcast(a[i * block.a.row_stride]);
      DENOISE_UNROLL
      for (int j = 0; j < kVectorCount; ++j) {
        sums[i][j] = hn::MulAdd(a_element, b_row[j], sums[i][j]);
      }
    }
  }
  DENOISE_UNROLL
  for (int i = 0; i < kRowCount; ++i, block.c.data += block.c.row_stride) {
    DENOISE_UNROLL
    for (int j = 0; j < kVectorCount; ++j) {
      float* c = block.c.data + j * kLaneCount;
      store_vector(block.accumulate ? hn::Add(sums[i][j], load_vector(c)) : sums[i][j], c);
    }
  }
  block.a.data += kRowCount * block.a.row_stride;
  block.row_count -= kRowCount;
}

/// Runs the micro-kernel for `row_count` <= kMaxRowCount rows.
template <int kMaxRowCount, int kVectorCount>
HWY_INLINE void dispatch_micro_kernel(int64_t row_count, PanelBlock& block,
                                      Prefetcher& prefetcher) {
  if (row_count == kMaxRowCount) {
    run_micro_kernel<kMaxRowCount, kVectorCount>(block, prefetcher);
  } else if constexpr (kMaxRowCount > 1) {
    dispatch_micro_kernel<kMaxRowCount - 1, kVectorCount>(row_count, block, prefetcher);
  }
}

template <int kVectorCount>
HWY_NOINLINE void multiply_partial_tiles(PanelBlock& remainder, Prefetcher& prefetcher) {
  PanelBlock block = remainder;
  while (block.row_count > 0) {
    // Balance the last two tiles: a tile of one or two rows is bound by FMA latency.
    dispatch_micro_kernel<kMicroKernelRowCount, kVectorCount>(
        block.row_count > kMicroKernelRowCount ? (block.row_count + 1) / 2 : block.row_count, block,
        prefetcher);
  }
  remainder.prefetch_address = block.prefetch_address;
}

/// Computes all rows of `block` for `vector_count` <= kMaxVectorCount vectors of columns. Returns
/// the next prefetch address.
template <int kMaxVectorCount>
HWY_INLINE const float* multiply_panel(PanelBlock block, int64_t vector_count,
                                       Prefetcher& prefetcher) {
  if constexpr (kMaxVectorCount > 1) {
    if (vector_count < kMaxVectorCount) {
      return multiply_panel<kMaxVectorCount - 1>(block, vector_count, prefetcher);
    }
  }
  while (block.row_count >= 2 * kMicroKernelRowCount || block.row_count == kMicroKernelRowCount) {
    run_micro_kernel<kMicroKernelRowCount, kMaxVectorCount>(block, prefetcher);
  }
  if (block.row_count == 0) return block.prefetch_address;
  PanelBlock remainder = block;  // `block` stays in registers only if its address is not taken
  multiply_partial_tiles<kMaxVectorCount>(remainder, prefetcher);
  return remainder.prefetch_address;
}

}  // namespace

int get_max_panel_width_simd() { return kMaxPanelVectorCount * kLaneCount; }

void run_gemm_simd(const GemmArgs& args, Prefetcher& prefetcher) {
  const int64_t depth_block_count = std::max<int64_t>(1, ceil_div(args.depth, kMaxBlockDepth));
  const int64_t step_count = ceil_div(args.column_count, args.panel_width) *
                             ceil_div(args.row_count, kMicroKernelRowCount) * args.depth;
  const int64_t prefetch_stride =
      std::min<int64_t>(kFloatsPerCacheLine,
                        ceil_div(args.next_operand.float_count, std::max<int64_t>(step_count, 1)));
  const float* prefetch_address = prefetch_stride > 0 ? args.next_operand.data : args.b.data;
  const int64_t block_depth = ceil_div(args.depth, depth_block_count);
  for (int64_t panel_index = 0; panel_index * args.panel_width < args.column_count; ++panel_index) {
    const int64_t vector_count =
        std::min(args.panel_width, args.column_count - panel_index * args.panel_width) / kLaneCount;
    for (int64_t block_index = 0; block_index < depth_block_count; ++block_index) {
      const int64_t first_k = block_index * block_depth;
      PanelBlock block{args.a,
                       args.b,
                       args.c,
                       args.row_count,
                       std::min(block_depth, args.depth - first_k),
                       args.accumulate || block_index > 0,
                       prefetch_address,
                       prefetch_stride};
      block.a.data += first_k * args.a.column_stride;
      block.b.data += panel_index * args.b.panel_stride + first_k * args.b.row_stride;
      block.c.data += panel_index * args.c.panel_stride;
      prefetch_address = multiply_panel<kMaxPanelVectorCount>(block, vector_count, prefetcher);
    }
  }
}

}  // namespace denoise::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace denoise::kernels::cpu {

HWY_EXPORT(get_max_panel_width_simd);
HWY_EXPORT(run_gemm_simd);

int get_max_panel_width() { return HWY_DYNAMIC_DISPATCH(get_max_panel_width_simd)(); }

void run_gemm(const GemmArgs& args, Prefetcher& prefetcher) {
  HWY_DYNAMIC_DISPATCH(run_gemm_simd)(args, prefetcher);
}

}  // namespace denoise::kernels::cpu
#endif
