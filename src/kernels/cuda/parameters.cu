// Kernels on parameter-sized tensors: weight layout conversion and per-channel BatchNorm updates.

#include "kernels/cuda/common.cuh"

namespace denoise::kernels::cuda {
namespace {

/// Maps an index into [out, taps, in] to the index into [out, in, taps]; -1 if out of range.
__device__ int64_t compute_unpacked_index(WeightShape shape, int64_t packed_index) {
  const int64_t output_channel = packed_index / shape.input_channel_count / shape.tap_count;
  if (output_channel >= shape.output_channel_count) return -1;
  return (output_channel * shape.input_channel_count + packed_index % shape.input_channel_count) *
             shape.tap_count +
         packed_index / shape.input_channel_count % shape.tap_count;
}

__global__ void pack_weight(WeightShape shape, const float* weight, void* packed_weight) {
  const int64_t index = compute_unpacked_index(shape, get_global_thread_index());
  if (index >= 0) {
    store_element(packed_weight, shape.packed_dtype, get_global_thread_index(), weight[index]);
  }
}

__global__ void accumulate_gradient(WeightShape shape, const void* packed_gradient, float factor,
                                    float* weight_gradient) {
  const int64_t index = compute_unpacked_index(shape, get_global_thread_index());
  if (index >= 0) {
    weight_gradient[index] +=
        factor * load_element(packed_gradient, shape.packed_dtype, get_global_thread_index());
  }
}

__global__ void run_batch_norm_step(BatchNormStep step, BatchNormArgs args) {
  if (get_global_thread_index() < args.channel_count) {
    run_batch_norm_channel(step, args, static_cast<int>(get_global_thread_index()));
  }
}

unsigned compute_weight_block_count(WeightShape shape) {
  return compute_block_count(int64_t{shape.output_channel_count} * shape.input_channel_count *
                             shape.tap_count);
}

}  // namespace

void launch_weight_packing(cudaStream_t stream, WeightShape shape, const float* weight,
                           void* packed_weight) {
  pack_weight<<<compute_weight_block_count(shape), kThreadsPerBlock, 0, stream>>>(shape, weight,
                                                                                  packed_weight);
  check_cuda(cudaGetLastError());
}

void launch_gradient_accumulation(cudaStream_t stream, WeightShape shape,
                                  const void* packed_gradient, float factor,
                                  float* weight_gradient) {
  accumulate_gradient<<<compute_weight_block_count(shape), kThreadsPerBlock, 0, stream>>>(
      shape, packed_gradient, factor, weight_gradient);
  check_cuda(cudaGetLastError());
}

void launch_batch_norm(cudaStream_t stream, BatchNormStep step, const BatchNormArgs& args) {
  run_batch_norm_step<<<compute_block_count(args.channel_count), kThreadsPerBlock, 0, stream>>>(
      step, args);
  check_cuda(cudaGetLastError());
}

bool can_load_kernels() {
  cudaFuncAttributes attributes;
  const bool is_loaded = cudaFuncGetAttributes(&attributes, pack_weight) == cudaSuccess;
  cudaGetLastError();
  return is_loaded;
}

}  // namespace denoise::kernels::cuda
