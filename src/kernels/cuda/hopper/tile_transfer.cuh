#pragma once

// The prologue and epilogue of convolution.cu: tile loads and stores with fused elementwise work.

#include "kernels/cuda/hopper/memory_access.cuh"
#include "kernels/cuda/hopper/tiling.cuh"
#include "kernels/cuda/hopper/wgmma.cuh"

namespace denoise::kernels::cuda::hopper {

inline constexpr int kTileHeight = 32;
inline constexpr int kAccumulatorCount = kTileHeight * kTileWidth / 2;  // per thread

/// An input tile in shared memory has one plane of vectors for every eight channels.
template <int kKernelSize>
struct InputTileLayout {
  using Offsets = TileOffsets<kKernelSize, kTileHeight>;
  static constexpr int kHeight = Offsets::kInputHeight;
  static constexpr int kWidth = Offsets::kInputWidth;

  // The plane stride is in vectors. The extra vector avoids bank conflicts between a warp's stores.
  static constexpr int kPlaneStride = round_up(kHeight * kWidth, 8) + 1;
};

/// Loads two channel blocks of a tile into `planes`, as z or, if kIsBackward, as dy. One load of
/// the warpgroup covers 4 rows x 4 columns x 8 vectors, which are full cache lines. Loads are
/// issued in batches as large as the registers permit.
template <int kKernelSize, bool kIsBackward>
__device__ __forceinline__ void load_block_pair(
    const Operand& source, int first_block_index, const TileGrid& grid,
    const typename InputTileLayout<kKernelSize>::Offsets& offsets, uint4* planes) {
  using Layout = InputTileLayout<kKernelSize>;
  constexpr int kRowCount = ceil_div(Layout::kHeight, 4);  // per thread
  constexpr int kColumnCount = ceil_div(Layout::kWidth, 4);
  constexpr int kLoadCount = kRowCount * kColumnCount;
  constexpr int kBatchSize = kIsBackward ? ceil_div(kLoadCount, 2) : kLoadCount;
  const int thread_index = get_local_thread_index();
  const int vector_index = thread_index % kVectorsPerBlock;
  const int block_index = first_block_index + thread_index / kVectorsPerBlock % 2;
  const int left = thread_index / 8 % 4;
  const int top = thread_index / 32;
  const ChannelBlock& block = source.blocks[block_index];
  const void* y = block.y.data;
  const void* gradient = block.gradient.data;
  void* dy = block.dy;
  planes += (block_index * kVectorsPerBlock + vector_index) * Layout::kPlaneStride +
            top * Layout::kWidth + left;

  // Input tiles overlap by their halos, so each stores only kTileHeight x kTileWidth pixels of dy.
  int row_offsets[kRowCount];
  int column_offsets[kColumnCount];
  int dy_row_offsets[kRowCount];
  int dy_column_offsets[kColumnCount];
#pragma unroll
  for (int i = 0; i < kRowCount; ++i) {
    const int row = top + 4 * i;
    row_offsets[i] = row < Layout::kHeight ? offsets.source.rows[block_index][row] : kInvalidOffset;
    dy_row_offsets[i] = static_cast<unsigned>(row - grid.y_axis.overlap) < kTileHeight
                            ? row_offsets[i]
                            : kInvalidOffset;
  }
#pragma unroll
  for (int j = 0; j < kColumnCount; ++j) {
    const int column = left + 4 * j;
    const bool should_store_dy =
        dy != nullptr && static_cast<unsigned>(column - grid.x_axis.overlap) < kTileWidth;
    column_offsets[j] = column < Layout::kWidth
                            ? offsets.source.columns[block_index][column] + vector_index
                            : kInvalidOffset;
    dy_column_offsets[j] = should_store_dy ? column_offsets[j] : kInvalidOffset;
  }
  float coefficients[3][kVectorSize];
  load_coefficients(kIsBackward ? block.gradient_factor : block.activation.scale, vector_index, 1,
                    coefficients[0]);
  load_coefficients(kIsBackward ? block.y_factor : block.activation.shift, vector_index, 0,
                    coefficients[1]);
  load_coefficients(kIsBackward ? block.offset : nullptr, vector_index,
                    kIsBackward ? 0 : block.activation.negative_slope, coefficients[2]);
  const auto transform_element = [&](int lane, float gradient_value, float y_value) {
    return kIsBackward ? math::batch_norm_backward(gradient_value, y_value, coefficients[0][lane],
                                                   coefficients[1][lane], coefficients[2][lane])
                       : math::activation_forward(y_value, coefficients[0][lane],
                                                  coefficients[1][lane], coefficients[2][lane]);
  };

#pragma unroll
  for (int batch_begin = 0; batch_begin < kLoadCount; batch_begin += kBatchSize) {
    uint4 values[kLoadCount];  // y, replaced by the transformed values
    uint4 gradients[kLoadCount] = {};
#pragma unroll
    for (int n = batch_begin; n < batch_begin + kBatchSize && n < kLoadCount; ++n) {
      const int offset = row_offsets[n / kColumnCount] + column_offsets[n % kColumnCount];
      values[n] = load_vector(y, offset);
      if (kIsBackward) gradients[n] = load_vector(gradient, offset);
    }
    fence_loads();
#pragma unroll
    for (int n = batch_begin; n < batch_begin + kBatchSize && n < kLoadCount; ++n) {
      const int i = n / kColumnCount;
      const int j = n % kColumnCount;
      // The offset's sign bit masks the padding to zero.
      const auto transform_pair = [&](int lane, uint32_t gradient_pair, uint32_t y_pair) {
        return ~((row_offsets[i] + column_offsets[j]) >> 31) &
               pack_bf16_pair(transform_element(lane, unpack_bf16_pair(gradient_pair).x,
                                                unpack_bf16_pair(y_pair).x),
                              transform_element(lane + 1, unpack_bf16_pair(gradient_pair).y,
                                                unpack_bf16_pair(y_pair).y));
      };
      values[n] = {transform_pair(0, gradients[n].x, values[n].x),
                   transform_pair(2, gradients[n].y, values[n].y),
                   transform_pair(4, gradients[n].z, values[n].z),
                   transform_pair(6, gradients[n].w, values[n].w)};
      if (top + 4 * i < Layout::kHeight && left + 4 * j < Layout::kWidth) {
        planes[4 * i * Layout::kWidth + 4 * j] = values[n];
      }
    }
    fence_loads();
#pragma unroll
    for (int n = batch_begin; kIsBackward && n < batch_begin + kBatchSize && n < kLoadCount; ++n) {
      store_vector(dy, dy_row_offsets[n / kColumnCount] + dy_column_offsets[n % kColumnCount],
                   values[n]);
    }
  }
}

/// For each pixel of the tile, prefetches the cache line that starts at a channel block into L2.
template <int kRowCount, int kColumnCount>
__device__ __forceinline__ void prefetch_tile(const void* base,
                                              const OffsetTable<kRowCount, kColumnCount>& table,
                                              int block_index) {
  for (int i = get_local_thread_index(); i < kRowCount * kColumnCount; i += kWarpgroupSize) {
    const int offset =
        table.rows[block_index][i / kColumnCount] + table.columns[block_index][i % kColumnCount];
    if (offset >= 0) {
      asm volatile("prefetch.global.L2 [%0];" ::"l"(static_cast<const uint4*>(base) + offset));
    }
  }
}

/// Stores this thread's two channels of 32 x 2 pixels. Returns, per channel, the sum of the stored
/// values in (x, y), and the sum of their products with the tensor y in (z, w).
template <bool kIsBackward, bool kAccumulate>
__device__ __forceinline__ float4
store_accumulators(const ChannelBlock& block, const int* row_offsets, const int* column_offsets,
                   int channel, const float (&accumulators)[kAccumulatorCount]) {
  void* y = static_cast<__nv_bfloat16*>(block.y.data) + channel;
  void* output = kIsBackward ? static_cast<__nv_bfloat16*>(block.gradient.data) + channel : y;
  const ActivationArgs& activation = block.activation;
  const float2 scale{load_or_default(activation.scale, channel, 1),
                     load_or_default(activation.scale, channel + 1, 1)};
  const float* shifts = kIsBackward ? activation.shift : block.bias;
  const float2 shift{load_or_default(shifts, channel, 0), load_or_default(shifts, channel + 1, 0)};
  const float negative_slope = activation.negative_slope;
  const int left = get_local_thread_index() % 4 * 2;
  const int local_column_offsets[2] = {column_offsets[left], column_offsets[left + 1]};

  uint32_t y_pairs[2 * kTileHeight];
#pragma unroll
  for (int i = 0; i < 2 * kTileHeight && kIsBackward; ++i) {
    y_pairs[i] = load_pair(y, row_offsets[i / 2] + local_column_offsets[i % 2]);
  }
  fence_loads();
  float4 sums{};
#pragma unroll
  for (int i = 0; i < 2 * kTileHeight; ++i) {
    const int offset = row_offsets[i / 2] + local_column_offsets[i % 2];
    const int j = i / 2 * 4 + i % 2;
    float2 value{accumulators[j] + shift.x, accumulators[j + 2] + shift.y};
    float2 y_value = value;
    if constexpr (kIsBackward) {
      y_value = unpack_bf16_pair(y_pairs[i]);
      value = {
          math::activation_backward(accumulators[j], y_value.x, scale.x, shift.x, negative_slope),
          math::activation_backward(accumulators[j + 2], y_value.y, scale.y, shift.y,
                                    negative_slope)};
    }
    store_pair<kAccumulate>(output, offset, pack_bf16_pair(value.x, value.y));
    if (offset < 0) value = {};
    sums = {sums.x + value.x, sums.y + value.y, fmaf(value.x, y_value.x, sums.z),
            fmaf(value.y, y_value.y, sums.w)};
  }
  return sums;
}

}  // namespace denoise::kernels::cuda::hopper
