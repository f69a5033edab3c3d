// The elementwise passes before and after a convolution. They are memory-bound, so each thread
// accesses 16 bytes at a time where the layout permits, and loads several pixels per iteration.

#include <algorithm>
#include <initializer_list>

#include "kernels/cuda/common.cuh"
#include "kernels/cuda/element_access.cuh"

namespace denoise::kernels::cuda {
namespace {

constexpr int kPixelsPerIteration = 4;

/// The registers of one channel. A pass has up to three inputs and two outputs.
struct LaneState {
  float inputs[3];
  float coefficients[3];
  float outputs[2];
  float sums[2];
};

struct ElementwiseArgs {
  TensorView inputs[3];  // an absent view reads as 0
  TensorView outputs[2];
  const float* coefficients[3];  // per channel; null means 1 at index 0, and 0 otherwise
  float negative_slope;
  float* partials;  // null if no sums are requested
};

/// (y, previous z) -> z
struct ActivationPass {
  static constexpr int kInputCount = 2;
  static constexpr int kOutputCount = 1;
  static constexpr bool kHasSums = false;
  __device__ static void compute_element(LaneState& lane, float negative_slope) {
    lane.outputs[0] =
        lane.inputs[1] + math::activation_forward(lane.inputs[0], lane.coefficients[0],
                                                  lane.coefficients[1], negative_slope);
  }
};

/// y -> sum(y), sum(y * y)
struct ChannelSumPass {
  static constexpr int kInputCount = 1;
  static constexpr int kOutputCount = 0;
  static constexpr bool kHasSums = true;
  __device__ static void compute_element(LaneState& lane, float /*negative_slope*/) {
    lane.sums[0] += lane.inputs[0];
    lane.sums[1] += lane.inputs[0] * lane.inputs[0];
  }
};

/// (gradient, y) -> dy
struct BatchNormBackwardPass {
  static constexpr int kInputCount = 2;
  static constexpr int kOutputCount = 1;
  static constexpr bool kHasSums = false;
  __device__ static void compute_element(LaneState& lane, float /*negative_slope*/) {
    lane.outputs[0] =
        math::batch_norm_backward(lane.inputs[0], lane.inputs[1], lane.coefficients[0],
                                  lane.coefficients[1], lane.coefficients[2]);
  }
};

/// (y, dz, previous gradient) -> (gradient, z), and the sums of GradInput
struct ActivationBackwardPass {
  static constexpr int kInputCount = 3;
  static constexpr int kOutputCount = 2;
  static constexpr bool kHasSums = true;
  __device__ static void compute_element(LaneState& lane, float negative_slope) {
    const float gradient = math::activation_backward(
        lane.inputs[1], lane.inputs[0], lane.coefficients[0], lane.coefficients[1], negative_slope);
    lane.outputs[0] = lane.inputs[2] + gradient;
    lane.outputs[1] = math::activation_forward(lane.inputs[0], lane.coefficients[0],
                                               lane.coefficients[1], negative_slope);
    lane.sums[0] += gradient;
    lane.sums[1] += gradient * lane.inputs[0];
  }
};

/// Each thread processes fixed channels, so their coefficients and sums remain in registers. A
/// block covers `block_width` vectors of kThreadsPerBlock / block_width pixels; blockIdx.y selects
/// the channel range.
template <typename Pass, typename Access>
__global__ void __launch_bounds__(kThreadsPerBlock, 2)
    run_elementwise_pass(ViewShape shape, int block_width, const ElementwiseArgs args) {
  constexpr int kLaneCount = Access::kLaneCount;
  using Vector = typename Access::Vector;
  const int block_height = kThreadsPerBlock / block_width;
  const int thread_row = threadIdx.x / block_width;
  const int channel = (blockIdx.y * block_width + threadIdx.x % block_width) * kLaneCount;
  const bool is_active = thread_row < block_height && channel < shape.channel_count;
  const unsigned pixel_count = shape.slice_count * shape.extent.height * shape.extent.width;

  LaneState states[kLaneCount] = {};
  if (is_active) {
#pragma unroll
    for (int lane = 0; lane < kLaneCount; ++lane) {
#pragma unroll
      for (int i = 0; i < 3; ++i) {
        states[lane].coefficients[i] =
            load_or_default(args.coefficients[i], channel + lane, i == 0 ? 1 : 0);
      }
    }
  }
  const unsigned block_stride = block_height * kPixelsPerIteration;
  for (unsigned first_pixel = blockIdx.x * block_stride + thread_row;
       is_active && first_pixel < pixel_count; first_pixel += gridDim.x * block_stride) {
    Vector inputs[kPixelsPerIteration][Pass::kInputCount] = {};
#pragma unroll
    for (int step = 0; step < kPixelsPerIteration; ++step) {
      const ElementIndex index{shape.extent, first_pixel + step * block_height, channel};
#pragma unroll
      for (int i = 0; i < Pass::kInputCount; ++i) {
        if (index.pixel_index < pixel_count && args.inputs[i].data != nullptr) {
          inputs[step][i] = Access::load_vector(args.inputs[i], index);
        }
      }
    }
#pragma unroll
    for (int step = 0; step < kPixelsPerIteration; ++step) {
      const ElementIndex index{shape.extent, first_pixel + step * block_height, channel};
      if (index.pixel_index >= pixel_count) break;
      Vector outputs[2];
#pragma unroll
      for (int lane = 0; lane < kLaneCount; ++lane) {
#pragma unroll
        for (int i = 0; i < Pass::kInputCount; ++i) {
          states[lane].inputs[i] = inputs[step][i].lanes[lane];
        }
        Pass::compute_element(states[lane], args.negative_slope);
#pragma unroll
        for (int i = 0; i < Pass::kOutputCount; ++i) {
          outputs[i].lanes[lane] = states[lane].outputs[i];
        }
      }
#pragma unroll
      for (int i = 0; i < Pass::kOutputCount; ++i) {
        if (args.outputs[i].data != nullptr)
          Access::store_vector(args.outputs[i], index, outputs[i]);
      }
    }
  }

  if constexpr (Pass::kHasSums) {
    if (args.partials == nullptr) return;
    __shared__ float thread_sums[2][kThreadsPerBlock * kLaneCount];
#pragma unroll
    for (int lane = 0; lane < kLaneCount; ++lane) {
      thread_sums[0][threadIdx.x * kLaneCount + lane] = states[lane].sums[0];
      thread_sums[1][threadIdx.x * kLaneCount + lane] = states[lane].sums[1];
    }
    __syncthreads();
    const int block_channel_count = block_width * kLaneCount;
    for (int i = threadIdx.x; i < 2 * block_channel_count; i += kThreadsPerBlock) {
      const int sum_index = i / block_channel_count;
      const int sum_channel = blockIdx.y * block_channel_count + i % block_channel_count;
      float sum = 0;
      for (int row = 0; row < block_height; ++row) {
        sum += thread_sums[sum_index][row * block_channel_count + i % block_channel_count];
      }
      if (sum_channel < shape.channel_count) {
        args.partials[(blockIdx.x * 2 + sum_index) * shape.channel_count + sum_channel] = sum;
      }
    }
  }
}

/// Blocks are 32 x 32: threadIdx.x selects a column, and threadIdx.y every 32nd row.
__global__ void reduce_partials(int row_count, int channel_count, int tap_count,
                                ReductionBuffers reduction) {
  __shared__ double thread_sums[kWarpSize][kWarpSize];
  const int column_count = channel_count * (tap_count + 2);
  const int column = blockIdx.x * kWarpSize + threadIdx.x;
  double sum = 0;
#pragma unroll 8
  for (int row = threadIdx.y; row < row_count && column < column_count; row += kWarpSize) {
    sum += reduction.partials[int64_t{row} * column_count + column];
  }
  thread_sums[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y > 0 || column >= column_count) return;
  for (int row = 1; row < kWarpSize; ++row) sum += thread_sums[row][threadIdx.x];

  const int sum_index = column - channel_count * tap_count;  // negative for a weight gradient
  if (sum_index < 0 && reduction.weight_gradient != nullptr)
    reduction.weight_gradient[column] += sum;
  if (sum_index >= 0 && reduction.sums != nullptr) reduction.sums[sum_index] += sum;
  if (sum_index >= 0 && sum_index < channel_count && reduction.bias_gradient != nullptr) {
    reduction.bias_gradient[sum_index] += sum;
  }
}

template <typename Pass, typename Access>
void launch_pass(cudaStream_t stream, ViewShape shape, const ElementwiseArgs& args,
                 ReductionBuffers reduction) {
  const int vector_count = shape.channel_count / Access::kLaneCount;  // per pixel
  const int block_width = std::min(vector_count, kThreadsPerBlock);
  const auto grid_height = static_cast<int>(ceil_div(vector_count, block_width));
  const int64_t requested_block_count =
      ceil_div(shape.slice_count * shape.extent.get_pixel_count(),
               kThreadsPerBlock / block_width * kPixelsPerIteration);
  const dim3 grid(
      compute_grid_width<run_elementwise_pass<Pass, Access>>(requested_block_count, grid_height),
      grid_height);
  run_elementwise_pass<Pass, Access>
      <<<grid, kThreadsPerBlock, 0, stream>>>(shape, block_width, args);
  check_cuda(cudaGetLastError());
  if (args.partials != nullptr) {
    launch_partial_reduction(stream, grid.x, shape.channel_count, 0, reduction);
  }
}

bool is_vectorizable(ViewShape shape, const ElementwiseArgs& args) {
  const DType dtype = args.inputs[0].spec.dtype;
  const int lane_count = 16 / get_element_bytes(dtype);
  for (const TensorView& view :
       {args.inputs[0], args.inputs[1], args.inputs[2], args.outputs[0], args.outputs[1]}) {
    if (view.data == nullptr) continue;
    if (view.spec.dtype != dtype || view.first_channel % lane_count != 0 ||
        view.spec.channel_count % lane_count != 0) {
      return false;
    }
  }
  return shape.channel_count % lane_count == 0;
}

template <typename Pass>
void dispatch_pass(cudaStream_t stream, ViewShape shape, ElementwiseArgs args,
                   ReductionBuffers reduction = {}) {
  if (shape.extent.height <= 0 || shape.extent.width <= 0) return;
  if (reduction.sums != nullptr || reduction.bias_gradient != nullptr) {
    args.partials = reduction.partials;
  }
  const DType dtype = args.inputs[0].spec.dtype;
  if (!is_vectorizable(shape, args)) {
    launch_pass<Pass, ScalarAccess>(stream, shape, args, reduction);
  } else if (dtype == DType::kFloat32) {
    launch_pass<Pass, VectorAccess<float>>(stream, shape, args, reduction);
  } else if (dtype == DType::kFloat16) {
    launch_pass<Pass, VectorAccess<__half>>(stream, shape, args, reduction);
  } else {
    launch_pass<Pass, VectorAccess<__nv_bfloat16>>(stream, shape, args, reduction);
  }
}

}  // namespace

void launch_activation(cudaStream_t stream, ViewShape shape, TensorView y,
                       ActivationArgs activation, TensorView z, bool accumulate) {
  dispatch_pass<ActivationPass>(stream, shape,
                                {{y, accumulate ? z : TensorView{}},
                                 {z},
                                 {activation.scale, activation.shift},
                                 activation.negative_slope});
}

void launch_channel_sums(cudaStream_t stream, ViewShape shape, TensorView y,
                         ReductionBuffers reduction) {
  if (reduction.sums == nullptr && reduction.bias_gradient == nullptr) return;
  dispatch_pass<ChannelSumPass>(stream, shape, {{y}}, reduction);
}

void launch_batch_norm_backward(cudaStream_t stream, ViewShape shape,
                                const GradOutputView& grad_output, TensorView dy) {
  dispatch_pass<BatchNormBackwardPass>(
      stream, shape,
      {{grad_output.gradient, grad_output.y},
       {dy},
       {grad_output.gradient_factor, grad_output.y_factor, grad_output.offset}});
}

void launch_activation_backward(cudaStream_t stream, ViewShape shape, TensorView dz,
                                const GradInputView& grad_input, TensorView z,
                                ReductionBuffers reduction) {
  const ActivationArgs& activation = grad_input.activation;
  dispatch_pass<ActivationBackwardPass>(
      stream, shape,
      {{grad_input.y, dz, grad_input.accumulate ? grad_input.gradient : TensorView{}},
       {grad_input.gradient, z},
       {activation.scale, activation.shift},
       activation.negative_slope},
      reduction);
}

void launch_partial_reduction(cudaStream_t stream, int row_count, int channel_count, int tap_count,
                              ReductionBuffers reduction) {
  const auto block_count =
      static_cast<unsigned>(ceil_div(channel_count * (tap_count + 2), kWarpSize));
  reduce_partials<<<block_count, dim3(kWarpSize, kWarpSize), 0, stream>>>(row_count, channel_count,
                                                                          tap_count, reduction);
  check_cuda(cudaGetLastError());
}

}  // namespace denoise::kernels::cuda
