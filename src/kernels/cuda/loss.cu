#include <algorithm>

#include "kernels/cuda/common.cuh"

namespace denoise::kernels::cuda {
namespace {

/// Returns the sum over the block in thread 0, and 0 in the other threads.
__device__ double reduce_block(double value) {
  __shared__ double thread_sums[kThreadsPerBlock];
  thread_sums[threadIdx.x] = value;
  for (int stride = kThreadsPerBlock / 2; stride > 0; stride /= 2) {
    __syncthreads();
    if (threadIdx.x < stride) thread_sums[threadIdx.x] += thread_sums[threadIdx.x + stride];
  }
  return threadIdx.x == 0 ? thread_sums[0] : 0;
}

/// Writes the gradient, and one partial sum of the loss per block.
__global__ void compute_partial_losses(LossArgs args, double* partials) {
  const float factor = args.weight * *args.scale;
  float thread_sum = 0;
  for (int64_t index = get_global_thread_index(); index < args.element_count;
       index += gridDim.x * kThreadsPerBlock) {
    thread_sum += compute_element_loss(args, index, factor);
  }
  const double block_sum = reduce_block(thread_sum);
  if (threadIdx.x == 0) partials[blockIdx.x] = block_sum;
}

__global__ void reduce_partial_losses(LossArgs args, const double* partials, int partial_count) {
  double sum = 0;
  for (int index = threadIdx.x; index < partial_count; index += kThreadsPerBlock) {
    sum += partials[index];
  }
  sum = reduce_block(sum);
  if (threadIdx.x == 0) *args.sum += sum * args.weight;
}

}  // namespace

void launch_loss(cudaStream_t stream, const LossArgs& args, double* partials) {
  const unsigned block_count =
      std::min<unsigned>(compute_block_count(args.element_count), kMaxReductionBlockCount);
  compute_partial_losses<<<block_count, kThreadsPerBlock, 0, stream>>>(args, partials);
  if (args.sum != nullptr) {
    reduce_partial_losses<<<1, kThreadsPerBlock, 0, stream>>>(args, partials, block_count);
  }
  check_cuda(cudaGetLastError());
}

}  // namespace denoise::kernels::cuda
