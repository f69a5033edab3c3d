// Passes that read a single-channel image through each channel's taps. They convolve the image into
// the multichannel tensor, correlate the image with that tensor for the weight gradient, or perform
// both operations.

#include "kernels/cuda/single_channel.cuh"

namespace denoise::kernels::cuda {
namespace {

constexpr int kWarpCount = kThreadsPerBlock / kWarpSize;  // a tile has one row per warp
constexpr int kTileWidth = 64;
constexpr int kTilePitch = kTileWidth + 4;  // includes the halo of a 5 x 5 kernel

enum class StencilPass { kSingleInputForward, kSingleInputWeightGradient, kSingleOutputBackward };

struct StencilArgs {
  ViewShape shape;
  ImageView image;
  const float* weight;
  const float* bias;           // kSingleInputForward
  GradOutputView grad_output;  // kSingleInputWeightGradient
  GradInputView grad_input;    // kSingleOutputBackward; kSingleInputForward writes y to `gradient`
  float* partials;
};

/// The backward pass is a convolution with flipped taps.
template <StencilPass kPass, int kTapCount>
__device__ __forceinline__ int get_weight_index(int tap) {
  return kPass == StencilPass::kSingleOutputBackward ? kTapCount - 1 - tap : tap;
}

/// Prefetches this block's channels of row `y` of the tile into L1.
template <typename Element>
__device__ __forceinline__ void prefetch_row(const TensorView& view, int slice_index, int y,
                                             int left, int width) {
  for (int x = left + threadIdx.x % kWarpSize; x < min(left + kTileWidth, width); x += kWarpSize) {
    const MaskedRow<Element> row(view, slice_index, y, x, blockIdx.y * kWarpSize, 0);
    asm volatile("prefetch.global.L1 [%0];" ::"l"(row.data));
  }
}

/// blockIdx.y selects 32 channels, and blocks iterate over the tiles with stride gridDim.x.
template <StencilPass kPass, int kKernelSize, typename Element>
__global__ void __launch_bounds__(kThreadsPerBlock, 2) apply_stencil(const StencilArgs args) {
  constexpr int kTapCount = kKernelSize * kKernelSize;
  constexpr bool kHasConvolution = kPass != StencilPass::kSingleInputWeightGradient;
  constexpr bool kHasCorrelation = kPass != StencilPass::kSingleInputForward;
  constexpr bool kIsBackward = kPass == StencilPass::kSingleOutputBackward;
  constexpr int kTileHeight = kWarpCount + kKernelSize - 1;
  __shared__ alignas(16) float tile[kTileHeight][kTilePitch];
  const GradInputView& grad_input = args.grad_input;
  const GradOutputView& grad_output = args.grad_output;

  const int warp_index = threadIdx.x / kWarpSize;
  const int channel_count = args.shape.channel_count;
  const bool is_active = blockIdx.y * kWarpSize + threadIdx.x % kWarpSize < channel_count;
  const int channel = is_active ? blockIdx.y * kWarpSize + threadIdx.x % kWarpSize : 0;
  const float scale = load_or_default(grad_input.activation.scale, channel, 1);
  const float shift = load_or_default(grad_input.activation.shift, channel, 0);
  const float negative_slope = grad_input.activation.negative_slope;
  const float bias = load_or_default(args.bias, channel, 0);
  const float gradient_factor = load_or_default(grad_output.gradient_factor, channel, 1);
  const float y_factor = load_or_default(grad_output.y_factor, channel, 0);
  const float offset = load_or_default(grad_output.offset, channel, 0);
  float taps[kTapCount];
  float sums[kTapCount + 2] = {};  // the weight gradient, followed by the two channel sums
#pragma unroll
  for (int tap = 0; tap < kTapCount; ++tap) {
    const int weight_index = channel * kTapCount + get_weight_index<kPass, kTapCount>(tap);
    taps[tap] = kHasConvolution ? args.weight[weight_index] : 0;
  }

  const Extent extent = args.shape.extent;
  const int tile_column_count = (extent.width + kTileWidth - 1) / kTileWidth;
  const int tile_row_count = (extent.height + kWarpCount - 1) / kWarpCount;
  for (int tile_index = blockIdx.x;
       tile_index < args.shape.slice_count * tile_row_count * tile_column_count;
       tile_index += gridDim.x) {
    const int slice_index = tile_index / (tile_row_count * tile_column_count);
    const int top = tile_index / tile_column_count % tile_row_count * kWarpCount;
    const int left = tile_index % tile_column_count * kTileWidth;
    if (kHasCorrelation && top + warp_index < extent.height) {
      prefetch_row<Element>(kIsBackward ? grad_input.y : grad_output.gradient, slice_index,
                            top + warp_index, left, extent.width);
    }
    __syncthreads();
    // Copies the image tile, with its halo and zero padding, to shared memory.
    for (int i = threadIdx.x; i < kTileHeight * kTilePitch; i += kThreadsPerBlock) {
      const int y = top + i / kTilePitch - args.image.padding.y;
      const int x = left + i % kTilePitch - args.image.padding.x;
      const Extent image_extent = args.image.extent;
      const bool is_inside = y >= 0 && y < image_extent.height && x >= 0 && x < image_extent.width;
      tile[i / kTilePitch][i % kTilePitch] =
          is_inside
              ? args.image
                    .data[(int64_t{slice_index} * image_extent.height + y) * image_extent.width + x]
              : 0;
    }
    __syncthreads();
    if (top + warp_index >= extent.height) continue;

    for (int x = 0; x < kTileWidth && left + x < extent.width; x += kStripWidth) {
      const unsigned valid_mask = is_active ? make_range_mask(0, extent.width - left - x) : 0;
      const auto get_strip = [&](const TensorView& view) {
        return MaskedRow<Element>(view, slice_index, top + warp_index, left + x, channel,
                                  view.data != nullptr ? valid_mask : 0);
      };
      Element stored_gradient[kStripWidth] = {};
      Element stored_y[kStripWidth] = {};
      if constexpr (!kHasConvolution) {
        get_strip(grad_output.gradient).load_values(stored_gradient);
        get_strip(grad_output.y).load_values(stored_y);
      } else if constexpr (kIsBackward) {
        get_strip(grad_input.y).load_values(stored_y);
      }
      float y[kStripWidth];
      float operand[kStripWidth];  // of the correlation: z or dy
      float result[kStripWidth];
#pragma unroll
      for (int i = 0; i < kStripWidth; ++i) {
        y[i] = stored_y[i];
        result[i] = bias;
        operand[i] = kHasConvolution
                         ? math::activation_forward(y[i], scale, shift, negative_slope)
                         : math::batch_norm_backward<float>(stored_gradient[i], y[i],
                                                            gradient_factor, y_factor, offset);
        if ((valid_mask >> i & 1) == 0) operand[i] = 0;
      }
#pragma unroll
      for (int row = 0; row < kKernelSize; ++row) {
        alignas(16) float window[kStripWidth + 4];
#pragma unroll
        for (int i = 0; i < kStripWidth + kKernelSize - 1; i += 4) {
          *reinterpret_cast<float4*>(&window[i]) =
              *reinterpret_cast<float4*>(&tile[warp_index + row][x + i]);
        }
#pragma unroll
        for (int i = 0; i < kStripWidth; ++i) {
#pragma unroll
          for (int column = 0; column < kKernelSize; ++column) {
            const int tap = row * kKernelSize + column;
            if (kHasConvolution) result[i] = fmaf(window[i + column], taps[tap], result[i]);
            if (kHasCorrelation) sums[tap] = fmaf(window[i + column], operand[i], sums[tap]);
          }
        }
      }
#pragma unroll
      for (int i = 0; i < kStripWidth; ++i) {
        if (kIsBackward) {
          result[i] = math::activation_backward(result[i], y[i], scale, shift, negative_slope);
        }
        const float value = (valid_mask >> i & 1) == 0 ? 0
                            : kHasConvolution          ? result[i]
                                                       : operand[i];
        sums[kTapCount] += value;
        sums[kTapCount + 1] = fmaf(value, kHasCorrelation ? y[i] : value, sums[kTapCount + 1]);
      }
      if (!kHasConvolution) continue;
      const MaskedRow<Element> output = get_strip(grad_input.gradient);
      if (grad_input.accumulate) {
        output.load_values(stored_gradient);
#pragma unroll
        for (int i = 0; i < kStripWidth; ++i) result[i] += static_cast<float>(stored_gradient[i]);
      }
      output.store_values(result);
    }
  }

  // Reduces `sums` over the block's warps, into the block's row of `partials`.
  if (args.partials == nullptr) return;
  __shared__ float thread_sums[kTapCount + 2][kThreadsPerBlock];
#pragma unroll
  for (int i = 0; i < kTapCount + 2; ++i) thread_sums[i][threadIdx.x] = sums[i];
  __syncthreads();
  float* partial_row = args.partials + int64_t{blockIdx.x} * channel_count * (kTapCount + 2);
  for (int i = warp_index; i < kTapCount + 2 && is_active; i += kWarpCount) {
    float sum = 0;
    for (int j = 0; j < kWarpCount; ++j) {
      sum += thread_sums[i][j * kWarpSize + threadIdx.x % kWarpSize];
    }
    partial_row[i < kTapCount ? channel * kTapCount + get_weight_index<kPass, kTapCount>(i)
                              : i * channel_count + channel] = sum;
  }
}

template <StencilPass kPass>
void launch_stencil(cudaStream_t stream, StencilArgs args, ReductionBuffers reduction) {
  const bool has_reduction = reduction.sums != nullptr || reduction.bias_gradient != nullptr ||
                             reduction.weight_gradient != nullptr;
  args.partials = has_reduction ? reduction.partials : nullptr;
  const ViewShape& shape = args.shape;
  const int kernel_size = args.image.kernel_size;
  const int64_t tile_count = shape.slice_count * ceil_div(shape.extent.height, kWarpCount) *
                             ceil_div(shape.extent.width, kTileWidth);
  dim3 grid(1, static_cast<unsigned>(ceil_div(shape.channel_count, kWarpSize)));
  const TensorView& gradient = kPass == StencilPass::kSingleInputWeightGradient
                                   ? args.grad_output.gradient
                                   : args.grad_input.gradient;
  dispatch_size_and_dtype(
      kernel_size, gradient.spec.dtype, [&]<int kKernelSize, typename Element>() {
        grid.x = compute_grid_width<apply_stencil<kPass, kKernelSize, Element>>(tile_count, grid.y);
        apply_stencil<kPass, kKernelSize, Element><<<grid, kThreadsPerBlock, 0, stream>>>(args);
      });
  if (has_reduction) {
    launch_partial_reduction(stream, grid.x, shape.channel_count, kernel_size * kernel_size,
                             reduction);
  }
}

}  // namespace

void launch_single_input_forward(cudaStream_t stream, ViewShape shape, ImageView input,
                                 const float* weight, const float* bias, TensorView y,
                                 ReductionBuffers reduction) {
  launch_stencil<StencilPass::kSingleInputForward>(
      stream, {shape, input, weight, bias, {}, {.gradient = y}}, reduction);
}

void launch_single_input_weight_gradient(cudaStream_t stream, ViewShape shape, ImageView input,
                                         const GradOutputView& grad_output,
                                         ReductionBuffers reduction) {
  launch_stencil<StencilPass::kSingleInputWeightGradient>(
      stream, {shape, input, nullptr, nullptr, grad_output}, reduction);
}

void launch_single_output_backward(cudaStream_t stream, ViewShape shape, ImageView dy,
                                   const float* weight, const GradInputView& grad_input,
                                   ReductionBuffers reduction) {
  dy.padding = compute_transposed_padding(dy);
  launch_stencil<StencilPass::kSingleOutputBackward>(
      stream, {shape, dy, weight, nullptr, {}, grad_input}, reduction);
}

}  // namespace denoise::kernels::cuda
