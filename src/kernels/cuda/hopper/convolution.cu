// The forward pass and the input gradient. A warpgroup loads a tile of 32 x 8 pixels and its halo
// into shared memory as matrix B, and streams the weights through registers as matrix A, for 64
// output channels at a time. Each of a block's two warpgroups processes separate tiles, so that one
// multiplies while the other loads or stores.

#include <algorithm>

#include "kernels/cuda/hopper/tile_transfer.cuh"

namespace denoise::kernels::cuda::hopper {
namespace {

/// Alternates the two warpgroups on the tensor cores. Without this barrier they would run in phase,
/// and their loads would not overlap with multiplication.
struct PingPongBarrier {
  static constexpr int kFirstBarrierId = 3;  // 0 is the block's barrier; 1 and 2 the warpgroups'

  __device__ static void acquire() {
    sync_barrier<2 * kWarpgroupSize>(kFirstBarrierId + get_warpgroup_index());
  }

  __device__ static void release() {
    asm volatile("bar.arrive %0, %1;" ::"r"(kFirstBarrierId + 1 - get_warpgroup_index()),
                 "n"(2 * kWarpgroupSize));
  }
};

/// Accumulates all taps and input channels. A step is 16 input channels, and each wgmma group is
/// one row of taps. The weights of one loop iteration are in registers: the first kEarlyRowCount
/// rows are loaded during the previous iteration and the others at the start, so that two groups
/// hide the latency of each load.
template <int kKernelSize>
__device__ __forceinline__ void multiply_tile(const uint4* weights, int step_count,
                                              const uint4* planes,
                                              float (&accumulators)[kAccumulatorCount]) {
  using Layout = InputTileLayout<kKernelSize>;
  constexpr int kStepsPerIteration = kKernelSize == 5 ? 1 : 2;
  constexpr int kRowsPerIteration = kStepsPerIteration * kKernelSize;
  constexpr int kEarlyRowCount = 3;
  uint4 fragments[kRowsPerIteration][kKernelSize];
  const auto load_weight_rows = [&](int row_begin, int row_end) {
#pragma unroll
    for (int tap = row_begin * kKernelSize; tap < row_end * kKernelSize; ++tap) {
      fragments[tap / kKernelSize][tap % kKernelSize] = __ldca(weights + tap * kWarpgroupSize);
    }
    fence_loads();
  };
  load_weight_rows(0, kEarlyRowCount);
#pragma unroll
  for (float& value : accumulators) value = 0;
  fence_accumulators(accumulators);

  PingPongBarrier::acquire();
  uint64_t descriptor =
      make_matrix_descriptor(get_shared_address(planes), Layout::kPlaneStride * kVectorBytes,
                             Layout::kWidth * kVectorBytes);
#pragma unroll 1
  for (int step = 0; step < step_count;
       step += kStepsPerIteration, descriptor += kStepsPerIteration * 2 * Layout::kPlaneStride) {
#pragma unroll
    for (int row = 0; row < kRowsPerIteration; ++row) {
      const int row_offset =
          row / kKernelSize * 2 * Layout::kPlaneStride + row % kKernelSize * Layout::kWidth;
      fence_wgmma();
#pragma unroll
      for (int column = 0; column < kKernelSize; ++column) {
        issue_wgmma<false>(accumulators, fragments[row][column], descriptor + row_offset + column);
      }
      commit_wgmma_group();
      wait_wgmma_groups<1>();
      if (row == 0) {
        load_weight_rows(kEarlyRowCount, kRowsPerIteration);
        if (step + kStepsPerIteration < step_count) {
          weights += kRowsPerIteration * kKernelSize * kWarpgroupSize;
        }
      } else if (row <= kEarlyRowCount) {
        load_weight_rows(row - 1, row);
      }
    }
  }
  PingPongBarrier::release();
  wait_wgmma_groups<0>();
  fence_accumulators(accumulators);
}

/// Sums `value` over each group of four adjacent lanes.
__device__ __forceinline__ float reduce_quad(float value) {
  value += __shfl_xor_sync(~0U, value, 1);
  return value + __shfl_xor_sync(~0U, value, 2);
}

template <int kKernelSize, bool kIsBackward>
__global__ void __launch_bounds__(2 * kWarpgroupSize, 1)
    convolve_tiles(const __grid_constant__ ConvArgs args, const TileGrid grid,
                   const uint4* weights) {
  using Layout = InputTileLayout<kKernelSize>;
  extern __shared__ uint4 shared_planes[];
  __shared__ typename Layout::Offsets tile_offsets[2][2];  // per warpgroup, double-buffered
  __shared__ float warpgroup_sums[2][2][kMaxChannelBlockCount * kChannelBlockSize];
  static_assert(kMaxChannelBlockCount * kChannelBlockSize == kWarpgroupSize);
  const Operand& source = args.source;
  const Operand& destination = args.destination;
  const int warpgroup_index = get_warpgroup_index();
  uint4* planes = shared_planes + warpgroup_index * round_up(source.block_count, 2) *
                                      kVectorsPerBlock * Layout::kPlaneStride;
  auto& sums = warpgroup_sums[warpgroup_index];
  sums[0][get_local_thread_index()] = sums[1][get_local_thread_index()] = 0;

  const int step_count = source.block_count * kChannelBlockSize / 16;
  const auto is_requested = [&](int block_index) {
    return (kIsBackward ? destination.blocks[block_index].gradient
                        : destination.blocks[block_index].y)
               .data != nullptr;
  };
  const int last_pair_index = is_requested(2) || is_requested(3) ? 1 : 0;
  tile_offsets[warpgroup_index][0].fill_tables(args, grid, 2 * blockIdx.x + warpgroup_index,
                                               get_local_thread_index());
  if (warpgroup_index == 1) PingPongBarrier::release();

  // The barrier requires equal iteration counts, so the second warpgroup's last tile may be empty.
  for (int base_tile_index = 2 * blockIdx.x, buffer_index = 0; base_tile_index < grid.tile_count;
       base_tile_index += 2 * gridDim.x, buffer_index ^= 1) {
    const auto& offsets = tile_offsets[warpgroup_index][buffer_index];
    auto& next_offsets = tile_offsets[warpgroup_index][buffer_index ^ 1];
    sync_barrier<kWarpgroupSize>(1 + warpgroup_index);
#pragma unroll 1
    for (int i = 0; i < source.block_count; i += 2) {
      load_block_pair<kKernelSize, kIsBackward>(source, i, grid, offsets, planes);
    }
    next_offsets.fill_tables(args, grid, base_tile_index + 2 * gridDim.x + warpgroup_index,
                             get_local_thread_index());
    fence_async_proxy();
    sync_barrier<kWarpgroupSize>(1 + warpgroup_index);

#pragma unroll 1
    for (int pair_index = 0; pair_index <= last_pair_index; ++pair_index) {
      if (!is_requested(2 * pair_index) && !is_requested(2 * pair_index + 1)) continue;
      if (kIsBackward) {
        prefetch_tile(destination.blocks[2 * pair_index].y.data, offsets.destination,
                      2 * pair_index);
      }
      float accumulators[kAccumulatorCount];
      multiply_tile<kKernelSize>(
          weights + pair_index * step_count * kKernelSize * kKernelSize * kWarpgroupSize +
              get_local_thread_index(),
          step_count, planes, accumulators);
#pragma unroll 1
      for (int i = 0; pair_index == last_pair_index && i < source.block_count; i += 2) {
        prefetch_tile(source.blocks[i].y.data, next_offsets.source, i);
        if (kIsBackward) prefetch_tile(source.blocks[i].gradient.data, next_offsets.source, i);
      }

      // pack_fragments() defines the mapping from threads to channels.
      const int channel = 2 * pair_index * kChannelBlockSize + get_local_thread_index() / 4 * 2;
      const int block_index = make_warp_uniform(channel / kChannelBlockSize);
      if (!is_requested(block_index)) continue;
      const ChannelBlock& block = destination.blocks[block_index];
      const int* row_offsets = offsets.destination.rows[block_index];
      const int* column_offsets = offsets.destination.columns[block_index];
      const float4 thread_sums =
          kIsBackward && block.accumulate
              ? store_accumulators<kIsBackward, true>(block, row_offsets, column_offsets,
                                                      channel % kChannelBlockSize, accumulators)
              : store_accumulators<kIsBackward, false>(block, row_offsets, column_offsets,
                                                       channel % kChannelBlockSize, accumulators);
      const float4 quad_sums{reduce_quad(thread_sums.x), reduce_quad(thread_sums.y),
                             reduce_quad(thread_sums.z), reduce_quad(thread_sums.w)};
      const int quad_lane = get_local_thread_index() % 4;
      sums[quad_lane / 2][channel + quad_lane % 2] += quad_lane == 0   ? quad_sums.x
                                                      : quad_lane == 1 ? quad_sums.y
                                                      : quad_lane == 2 ? quad_sums.z
                                                                       : quad_sums.w;
    }
  }
  if (warpgroup_index == 0) PingPongBarrier::acquire();  // matches the last release

  // Warpgroup i stores sum i of both warpgroups.
  __syncthreads();
  const ChannelBlock& block = destination.blocks[get_local_thread_index() / kChannelBlockSize];
  if (block.partials == nullptr) return;
  block.partials[(blockIdx.x * 2 + warpgroup_index) * block.y.spec.channel_count +
                 get_local_thread_index() % kChannelBlockSize] =
      warpgroup_sums[0][warpgroup_index][get_local_thread_index()] +
      warpgroup_sums[1][warpgroup_index][get_local_thread_index()];
}

/// The packed layout is [outputs / 64, inputs / 16, taps, threads, 4 registers]. Rows r and r + 8
/// of A are adjacent channels, so that a thread's accumulators form pairs that are contiguous in
/// memory. The backward pass swaps inputs with outputs and flips the taps.
__global__ void pack_fragments(WeightShape shape, bool is_backward, const float* weight,
                               uint32_t* packed_weight) {
  const int input_channel_count =
      is_backward ? shape.output_channel_count : shape.input_channel_count;
  const int output_channel_count =
      is_backward ? shape.input_channel_count : shape.output_channel_count;
  const auto packed_index = static_cast<int>(get_global_thread_index());
  const int register_index = packed_index % 4;
  const int thread_index = packed_index / 4 % kWarpgroupSize;
  const int tap = packed_index / 4 / kWarpgroupSize % shape.tap_count;
  const int step = packed_index / 4 / kWarpgroupSize / shape.tap_count;
  const int output_channel =
      step / (input_channel_count / 16) * 64 + thread_index / 4 * 2 + register_index % 2;
  const int input_channel =
      step % (input_channel_count / 16) * 16 + thread_index % 4 * 2 + register_index / 2 * 8;
  const auto load_weight = [&](int channel) {
    if (output_channel >= output_channel_count) return 0.0F;
    return is_backward
               ? weight[(channel * output_channel_count + output_channel + 1) * shape.tap_count -
                        1 - tap]
               : weight[(output_channel * input_channel_count + channel) * shape.tap_count + tap];
  };
  packed_weight[packed_index] =
      pack_bf16_pair(load_weight(input_channel), load_weight(input_channel + 1));
}

/// Returns the number of thread blocks.
template <int kKernelSize, bool kIsBackward>
int launch_convolution(cudaStream_t stream, const ConvArgs& args, const void* packed_weight) {
  // The shared memory for one channel block in both warpgroups.
  constexpr int kChannelBlockBytes =
      2 * kVectorsPerBlock * InputTileLayout<kKernelSize>::kPlaneStride * kVectorBytes;
  static const cudaError_t attribute_status = cudaFuncSetAttribute(
      convolve_tiles<kKernelSize, kIsBackward>, cudaFuncAttributeMaxDynamicSharedMemorySize,
      kMaxChannelBlockCount * kChannelBlockBytes);
  check_cuda(attribute_status);
  const TileGrid grid(args, kTileHeight);
  const int block_count = std::min((grid.tile_count + 1) / 2, get_multiprocessor_count());
  const Bytes shared_bytes = round_up(args.source.block_count, 2) * kChannelBlockBytes;
  convolve_tiles<kKernelSize, kIsBackward>
      <<<block_count, 2 * kWarpgroupSize, shared_bytes, stream>>>(
          args, grid, static_cast<const uint4*>(packed_weight));
  check_cuda(cudaGetLastError());
  return block_count;
}

}  // namespace

void launch_fragment_packing(cudaStream_t stream, WeightShape shape, bool is_backward,
                             const float* weight, void* packed_weight) {
  const int input_channel_count =
      is_backward ? shape.output_channel_count : shape.input_channel_count;
  const int output_channel_count =
      is_backward ? shape.input_channel_count : shape.output_channel_count;
  const int64_t pair_count = round_up(output_channel_count, 2 * kChannelBlockSize) *
                             input_channel_count * shape.tap_count / 2;
  pack_fragments<<<compute_block_count(pair_count), kThreadsPerBlock, 0, stream>>>(
      shape, is_backward, weight, static_cast<uint32_t*>(packed_weight));
  check_cuda(cudaGetLastError());
}

int launch_forward(cudaStream_t stream, const ConvArgs& args, const void* packed_weight) {
  return args.kernel_size == 5 ? launch_convolution<5, false>(stream, args, packed_weight)
                               : launch_convolution<3, false>(stream, args, packed_weight);
}

int launch_backward(cudaStream_t stream, const ConvArgs& args, const void* packed_weight) {
  return args.kernel_size == 5 ? launch_convolution<5, true>(stream, args, packed_weight)
                               : launch_convolution<3, true>(stream, args, packed_weight);
}

}  // namespace denoise::kernels::cuda::hopper
