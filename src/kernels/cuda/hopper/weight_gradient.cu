// The weight gradient, as a matrix product that reduces over pixels. Each block accumulates all
// taps of 64 input channels and 32 or 64 output channels in registers, over a subset of the tiles.
// Matrix A is the input, activated in registers. Matrix B is dy, in a layout that lets one wgmma
// cover a column of taps.

#include <algorithm>

#include "kernels/cuda/hopper/tiling.cuh"
#include "kernels/cuda/hopper/wgmma.cuh"

namespace denoise::kernels::cuda::hopper {
namespace {

constexpr int kStageCount = 3;  // tiles in shared memory: one in use and two being copied
constexpr int kTableCount = kStageCount + 1;
constexpr int kInputVectorCount = 2 * kVectorsPerBlock;  // per pixel

template <int kKernelSize>
struct TileLayout {
  static constexpr int kHeight = kKernelSize == 5 ? 32 : 24;
  static constexpr int kStepCount = kHeight / 2;                   // a step is 16 pixels
  static constexpr int kDyVectorCount = kKernelSize == 5 ? 2 : 4;  // per pixel and warpgroup
  static constexpr int kOutputChannelCount = 2 * kDyVectorCount * kVectorSize;  // per block
  // The number of accumulators per thread and column of taps.
  static constexpr int kAccumulatorCount = kKernelSize * kDyVectorCount * 4;

  using Offsets = TileOffsets<kKernelSize, kHeight>;
  static constexpr int kDyHeight = Offsets::kInputHeight;
  static constexpr int kDyWidth = Offsets::kInputWidth;

  // Sizes in vectors. y is [rows, columns, channels]; dy is [warpgroups, rows, channels, columns].
  static constexpr int kYSize = kHeight * kTileWidth * kInputVectorCount;
  static constexpr int kDySize = kDyHeight * kDyWidth * kDyVectorCount + 2;
  static constexpr int kStageSize = round_up(kYSize + 2 * kDySize, 8);

  // A copy transfers one vector per thread. Copies of dy cover strips of four columns.
  static constexpr int kYCopyCount = kYSize / kThreadsPerBlock;
  static constexpr int kDyRowsPerCopy = kThreadsPerBlock / (2 * kDyVectorCount) / 4;
  static constexpr int kStripCount = ceil_div(kDyWidth, 4);
  static constexpr int kCopyCount = kYCopyCount + ceil_div(kDyHeight, kDyRowsPerCopy) * kStripCount;
};

/// Copies one vector to shared memory asynchronously. Writes zeros if `offset` is negative.
__device__ __forceinline__ void copy_vector_async(uint4* destination, const void* base,
                                                  int offset) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(
                   get_shared_address(destination)),
               "l"(static_cast<const uint4*>(base) + offset), "r"(offset >= 0 ? kVectorBytes : 0)
               : "memory");
}

/// Issues one thread's copies of a tile to shared memory.
template <int kKernelSize>
class TileLoader {
  using Layout = TileLayout<kKernelSize>;
  static constexpr int kDyVectorsPerPixel = 2 * Layout::kDyVectorCount;

 public:
  __device__ explicit TileLoader(const ConvArgs& args)
      : y_block_index_(2 * blockIdx.y + threadIdx.x % kInputVectorCount / kVectorsPerBlock),
        dy_block_index_((blockIdx.x * kDyVectorsPerPixel + threadIdx.x % kDyVectorsPerPixel) /
                        kVectorsPerBlock),
        y_(static_cast<uint4*>(args.destination.blocks[y_block_index_].y.data) +
           threadIdx.x % kVectorsPerBlock),
        dy_(static_cast<uint4*>(args.source.blocks[0].gradient.data) +
            threadIdx.x % kVectorsPerBlock) {}

  /// Issues the vector copy `copy_index` into `tile`. `copy_index` must be less than
  /// Layout::kCopyCount.
  __device__ __forceinline__ void issue_copy(int copy_index,
                                             const typename Layout::Offsets& offsets,
                                             uint4* tile) const {
    if (copy_index < Layout::kYCopyCount) {
      constexpr int kRowsPerCopy = kThreadsPerBlock / kInputVectorCount / kTileWidth;
      const int column = threadIdx.x / kInputVectorCount % kTileWidth;
      const int row = copy_index * kRowsPerCopy + threadIdx.x / kInputVectorCount / kTileWidth;
      // The XOR swizzle makes ldmatrix free of bank conflicts.
      copy_vector_async(tile + copy_index * kThreadsPerBlock + (threadIdx.x ^ column), y_,
                        offsets.destination.rows[y_block_index_][row] +
                            offsets.destination.columns[y_block_index_][column]);
      return;
    }
    copy_index -= Layout::kYCopyCount;
    const int vector_index = threadIdx.x % kDyVectorsPerPixel;
    const int row = copy_index / Layout::kStripCount * Layout::kDyRowsPerCopy +
                    threadIdx.x / kDyVectorsPerPixel / 4;
    const int column = copy_index % Layout::kStripCount * 4 + threadIdx.x / kDyVectorsPerPixel % 4;
    if (row >= Layout::kDyHeight || column >= Layout::kDyWidth) return;
    copy_vector_async(tile + Layout::kYSize +
                          vector_index / Layout::kDyVectorCount * Layout::kDySize +
                          (row * Layout::kDyVectorCount + vector_index % Layout::kDyVectorCount) *
                              Layout::kDyWidth +
                          column,
                      dy_,
                      offsets.source.rows[dy_block_index_][row] +
                          offsets.source.columns[dy_block_index_][column]);
  }

 private:
  int y_block_index_;
  int dy_block_index_;
  const uint4* y_;
  const uint4* dy_;
};

/// Loads this warp's 16 channels of two rows of y, transposed.
__device__ __forceinline__ uint4 load_fragment(const uint4* rows) {
  const int lane = threadIdx.x % kWarpSize;
  const int vector_index = threadIdx.x % kWarpgroupSize / kWarpSize * 2 + lane / 8 % 2;
  const uint4* address =
      rows + (lane / 16 * kTileWidth + lane % 8) * kInputVectorCount + (vector_index ^ lane % 8);
  uint4 fragment;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(fragment.x), "=r"(fragment.y), "=r"(fragment.z), "=r"(fragment.w)
               : "r"(get_shared_address(address))
               : "memory");
  return fragment;
}

/// The launch grid is [output channel groups, input channel groups, tile partitions].
template <int kKernelSize>
__global__ void __launch_bounds__(kThreadsPerBlock, 1)
    compute_partial_gradients(const __grid_constant__ ConvArgs args, const TileGrid grid,
                              float* partials) {
  __builtin_assume(threadIdx.x < kThreadsPerBlock);
  using Layout = TileLayout<kKernelSize>;
  extern __shared__ uint4 stages[];
  __shared__ typename Layout::Offsets tile_offsets[kTableCount];
  const TileLoader<kKernelSize> loader(args);
  const auto get_tile_index = [&](int iteration) {
    return static_cast<int>(blockIdx.z + iteration * gridDim.z);
  };

  const int matrix_a_row =
      threadIdx.x % kWarpgroupSize / kWarpSize * 16 + threadIdx.x % kWarpSize / 4;
  const ActivationArgs& activation =
      args.destination.blocks[2 * blockIdx.y + matrix_a_row / kChannelBlockSize].activation;
  const int channel = matrix_a_row % kChannelBlockSize;
  const float scale[2] = {load_or_default(activation.scale, channel, 1),
                          load_or_default(activation.scale, channel + 8, 1)};
  const float shift[2] = {load_or_default(activation.shift, channel, 0),
                          load_or_default(activation.shift, channel + 8, 0)};
  const float negative_slope = activation.negative_slope;
  const auto activate_pair = [&](uint32_t pair, int i) {
    return pack_bf16_pair(
        math::activation_forward(unpack_bf16_pair(pair).x, scale[i], shift[i], negative_slope),
        math::activation_forward(unpack_bf16_pair(pair).y, scale[i], shift[i], negative_slope));
  };

  for (int stage = 0; stage < kStageCount; ++stage) {
    tile_offsets[stage].fill_tables(args, grid, get_tile_index(stage), threadIdx.x);
  }
  __syncthreads();
#pragma unroll 1
  for (int stage = 0; stage < kStageCount - 1; ++stage) {
#pragma unroll
    for (int i = 0; i < Layout::kCopyCount; ++i) {
      loader.issue_copy(i, tile_offsets[stage], stages + stage * Layout::kStageSize);
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
  }

  float accumulators[kKernelSize][Layout::kAccumulatorCount] = {};
#pragma unroll 1
  for (int iteration = 0; get_tile_index(iteration) < grid.tile_count; ++iteration) {
    asm volatile("cp.async.wait_group %0;" ::"n"(kStageCount - 2) : "memory");
    fence_async_proxy();
    __syncthreads();
    const auto& offsets = tile_offsets[iteration % kTableCount];
    const uint4* tile = stages + iteration % kStageCount * Layout::kStageSize;
    const int prefetch_iteration = iteration + kStageCount - 1;
    const uint32_t column_mask =
        (offsets.destination.columns[0][threadIdx.x % 4 * 2] >= 0 ? 0xffff : 0) |
        (offsets.destination.columns[0][threadIdx.x % 4 * 2 + 1] >= 0 ? 0xffff0000 : 0);
    constexpr int kDyRowStride = Layout::kDyVectorCount * Layout::kDyWidth;
    const uint64_t dy_descriptor = make_matrix_descriptor(
        get_shared_address(tile + Layout::kYSize + get_warpgroup_index() * Layout::kDySize),
        kDyRowStride * kVectorBytes, Layout::kDyWidth * kVectorBytes);
    const unsigned row_mask = __ballot_sync(
        ~0U, offsets.destination.rows[0][threadIdx.x % kWarpSize % Layout::kHeight] >= 0);
    uint4 y = load_fragment(tile);
#pragma unroll
    for (int step = 0; step < Layout::kStepCount; ++step) {
      const uint32_t upper_mask = (row_mask >> 2 * step & 1) != 0 ? column_mask : 0;
      const uint32_t lower_mask = (row_mask >> 2 * step & 2) != 0 ? column_mask : 0;
      const uint4 z{activate_pair(y.x, 0) & upper_mask, activate_pair(y.y, 1) & upper_mask,
                    activate_pair(y.z, 0) & lower_mask, activate_pair(y.w, 1) & lower_mask};
      if (step + 1 < Layout::kStepCount) {
        y = load_fragment(tile + 2 * (step + 1) * kTileWidth * kInputVectorCount);
      }
      fence_wgmma();
#pragma unroll
      for (int column = 0; column < kKernelSize; ++column) {
        issue_wgmma<true>(accumulators[column], z,
                          dy_descriptor + 2 * step * kDyRowStride + column);
      }
      commit_wgmma_group();

      // The copies are distributed over the steps, so that they overlap with the pending wgmma.
#pragma unroll
      for (int i = step; i < Layout::kCopyCount; i += Layout::kStepCount) {
        loader.issue_copy(i, tile_offsets[prefetch_iteration % kTableCount],
                          stages + prefetch_iteration % kStageCount * Layout::kStageSize);
      }
      wait_wgmma_groups<1>();
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
    tile_offsets[(prefetch_iteration + 1) % kTableCount].fill_tables(
        args, grid, get_tile_index(prefetch_iteration + 1), threadIdx.x);
    wait_wgmma_groups<0>();
  }
  asm volatile("cp.async.wait_all;" ::: "memory");

  const int block_index = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  partials +=
      block_index * kKernelSize * Layout::kAccumulatorCount * kThreadsPerBlock + threadIdx.x;
#pragma unroll
  for (int column = 0; column < kKernelSize; ++column) {
    fence_accumulators(accumulators[column]);
#pragma unroll
    for (int i = 0; i < Layout::kAccumulatorCount; ++i) {
      partials[(column * Layout::kAccumulatorCount + i) * kThreadsPerBlock] =
          accumulators[column][i];
    }
  }
}

/// Each thread sums one accumulator of compute_partial_gradients() over the tile partitions. The
/// launch grid is [accumulators, output channel groups, input channel groups].
template <int kKernelSize>
__global__ void reduce_partial_gradients(const float* partials, int partition_count,
                                         int input_channel_count, int output_channel_count,
                                         float* weight_gradient) {
  using Layout = TileLayout<kKernelSize>;
  const int partition_stride = gridDim.x * gridDim.y * gridDim.z * kThreadsPerBlock;
  partials += ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * kThreadsPerBlock +
              threadIdx.x;
  float sum = 0;
#pragma unroll 8
  for (int i = 0; i < partition_count; ++i) sum += partials[i * partition_stride];

  const int register_index = blockIdx.x % Layout::kAccumulatorCount;
  const int tap = register_index / 4 / Layout::kDyVectorCount * kKernelSize +
                  blockIdx.x / Layout::kAccumulatorCount;
  const int vector_index = threadIdx.x / kWarpgroupSize * Layout::kDyVectorCount +
                           register_index / 4 % Layout::kDyVectorCount;
  const int output_channel = blockIdx.y * Layout::kOutputChannelCount + vector_index * kVectorSize +
                             threadIdx.x % 4 * 2 + register_index % 2;
  const int input_channel = blockIdx.z * 2 * kChannelBlockSize +
                            threadIdx.x % kWarpgroupSize / kWarpSize * 16 +
                            threadIdx.x % kWarpSize / 4 + register_index / 2 % 2 * 8;
  if (input_channel < input_channel_count && output_channel < output_channel_count) {
    // `tap` refers to the backward convolution, whose taps are flipped.
    weight_gradient[(output_channel * input_channel_count + input_channel + 1) * kKernelSize *
                        kKernelSize -
                    1 - tap] += sum;
  }
}

template <int kKernelSize>
void launch_gradient_kernels(cudaStream_t stream, const ConvArgs& args, float* partials,
                             float* weight_gradient) {
  using Layout = TileLayout<kKernelSize>;
  constexpr int kSharedBytes = kStageCount * Layout::kStageSize * kVectorBytes;
  constexpr int kRegisterCount = kKernelSize * Layout::kAccumulatorCount;
  constexpr int kMaxBlockCount =
      kWeightPartialBytes / (kRegisterCount * kThreadsPerBlock * sizeof(float));
  static const cudaError_t attribute_status =
      cudaFuncSetAttribute(compute_partial_gradients<kKernelSize>,
                           cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes);
  check_cuda(attribute_status);
  const TileGrid tile_grid(args, Layout::kHeight);
  const int input_channel_count = args.destination.block_count * kChannelBlockSize;
  const int output_channel_count = args.source.block_count * kChannelBlockSize;
  dim3 grid(ceil_div(output_channel_count, Layout::kOutputChannelCount),
            ceil_div(args.destination.block_count, 2));
  grid.z = std::clamp<int>(std::min(get_multiprocessor_count(), kMaxBlockCount) / (grid.x * grid.y),
                           1, tile_grid.tile_count);
  compute_partial_gradients<kKernelSize>
      <<<grid, kThreadsPerBlock, kSharedBytes, stream>>>(args, tile_grid, partials);
  reduce_partial_gradients<kKernelSize>
      <<<dim3(kRegisterCount, grid.x, grid.y), kThreadsPerBlock, 0, stream>>>(
          partials, grid.z, input_channel_count, output_channel_count, weight_gradient);
  check_cuda(cudaGetLastError());
}

}  // namespace

void launch_weight_gradient(cudaStream_t stream, const ConvArgs& args, float* partials,
                            float* weight_gradient) {
  if (args.kernel_size == 5) {
    launch_gradient_kernels<5>(stream, args, partials, weight_gradient);
  } else {
    launch_gradient_kernels<3>(stream, args, partials, weight_gradient);
  }
}

}  // namespace denoise::kernels::cuda::hopper
