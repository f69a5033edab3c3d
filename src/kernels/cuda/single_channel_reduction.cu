// The convolution from many channels to one. Each warp reduces 32 channels into a partial image,
// and a second kernel adds the partial images.

#include "kernels/cuda/single_channel.cuh"

namespace denoise::kernels::cuda {
namespace {

constexpr int kBandHeight = 32;  // output rows per warp

/// Sums each of the eight values over the warp. Lanes 4i to 4i + 3 return the sum of value i.
__device__ __forceinline__ float reduce_warp(float (&values)[kStripWidth]) {
#pragma unroll
  for (int stride = kStripWidth / 2; stride > 0; stride /= 2) {
    const bool is_upper_lane = (threadIdx.x & (4 * stride)) != 0;
#pragma unroll
    for (int i = 0; i < stride; ++i) {
      const float sent_value = is_upper_lane ? values[i] : values[i + stride];
      values[i] = (is_upper_lane ? values[i + stride] : values[i]) +
                  __shfl_xor_sync(~0U, sent_value, 4 * stride);
    }
  }
  values[0] += __shfl_xor_sync(~0U, values[0], 2);
  return values[0] + __shfl_xor_sync(~0U, values[0], 1);
}

/// A warp computes kBandHeight x kStripWidth outputs, top to bottom. It loads each input row once,
/// accumulates it into the kKernelSize output rows that depend on it, and stores the completed row.
template <int kKernelSize, typename Element>
__global__ void __launch_bounds__(kThreadsPerBlock, 2)
    convolve_to_partial_images(ViewShape shape, ImageView input_geometry, TensorView input,
                               ActivationArgs activation, const float* weight,
                               float* partial_images, bool is_transposed) {
  constexpr int kTapCount = kKernelSize * kKernelSize;
  constexpr int kInputWidth = kStripWidth + kKernelSize - 1;
  const Extent extent = shape.extent;
  const int strip_count = (extent.width + kStripWidth - 1) / kStripWidth;
  const int band_count = (extent.height + kBandHeight - 1) / kBandHeight;
  const auto warp_index = static_cast<int>(get_global_thread_index() / kWarpSize);
  const int slice_index = warp_index / (strip_count * band_count);
  if (slice_index >= shape.slice_count) return;
  const int top = warp_index / strip_count % band_count * kBandHeight;
  const int left = warp_index % strip_count * kStripWidth;
  const int lane = threadIdx.x % kWarpSize;
  const bool is_active = blockIdx.y * kWarpSize + lane < shape.channel_count;
  const int channel = is_active ? blockIdx.y * kWarpSize + lane : 0;
  const float scale = load_or_default(activation.scale, channel, 1);
  const float shift = load_or_default(activation.shift, channel, 0);
  float taps[kTapCount];
#pragma unroll
  for (int tap = 0; tap < kTapCount; ++tap) {
    const int weight_index = is_transposed ? kTapCount - 1 - tap : tap;
    taps[tap] = is_active ? weight[channel * kTapCount + weight_index] : 0;
  }
  partial_images +=
      (int64_t{blockIdx.y} * shape.slice_count + slice_index) * extent.height * extent.width;

  const int input_left = left - input_geometry.padding.x;
  const unsigned column_mask =
      make_range_mask(-input_left, input_geometry.extent.width - input_left);
  const auto get_input_row = [&](int padded_row) {
    const int row = padded_row - input_geometry.padding.y;
    const bool is_inside = row >= 0 && row < input_geometry.extent.height;
    return MaskedRow<Element>(input, slice_index, row, input_left, channel,
                              is_inside ? column_mask : 0);
  };
  const float negative_slope = activation.negative_slope;
  float accumulators[kKernelSize][kStripWidth] = {};
  Element next_row[kInputWidth];
  get_input_row(top).load_values(next_row);
  for (int y = top; y < min(top + kBandHeight, extent.height) + kKernelSize - 1; ++y) {
    float z[kInputWidth];
#pragma unroll
    for (int i = 0; i < kInputWidth; ++i) {
      z[i] = math::activation_forward<float>(next_row[i], scale, shift, negative_slope);
      if (!get_input_row(y).is_valid(i)) z[i] = 0;
    }
    get_input_row(y + 1).load_values(next_row);
#pragma unroll
    for (int row = kKernelSize - 1; row >= 0; --row) {
#pragma unroll
      for (int i = 0; i < kStripWidth; ++i) {
        float sum = row > 0 ? accumulators[row - 1][i] : 0;
#pragma unroll
        for (int column = 0; column < kKernelSize; ++column) {
          sum = fmaf(z[i + column], taps[row * kKernelSize + column], sum);
        }
        accumulators[row][i] = sum;
      }
    }
    if (y < top + kKernelSize - 1) continue;
    const float warp_sum = reduce_warp(accumulators[kKernelSize - 1]);
    const int x = left + lane / 4;
    if (lane % 4 == 0 && x < extent.width) {
      partial_images[int64_t{y - kKernelSize + 1} * extent.width + x] = warp_sum;
    }
  }
}

__global__ void sum_partial_images(const float* partial_images, int image_count,
                                   int64_t pixel_count, const float* bias, float* y) {
  const int64_t pixel_index = get_global_thread_index();
  if (pixel_index >= pixel_count) return;
  float sum = load_or_default(bias, 0, 0);
  for (int i = 0; i < image_count; ++i) sum += partial_images[i * pixel_count + pixel_index];
  y[pixel_index] = sum;
}

}  // namespace

void launch_single_output_forward(cudaStream_t stream, ViewShape shape, ImageView input_geometry,
                                  TensorView y, ActivationArgs activation, const float* weight,
                                  float* partial_images, bool is_transposed) {
  if (is_transposed) input_geometry.padding = compute_transposed_padding(input_geometry);
  const int64_t warp_count = shape.slice_count * ceil_div(shape.extent.height, kBandHeight) *
                             ceil_div(shape.extent.width, kStripWidth);
  const dim3 grid(compute_block_count(warp_count * kWarpSize),
                  static_cast<unsigned>(ceil_div(shape.channel_count, kWarpSize)));
  dispatch_size_and_dtype(
      input_geometry.kernel_size, y.spec.dtype, [&]<int kKernelSize, typename Element>() {
        convolve_to_partial_images<kKernelSize, Element><<<grid, kThreadsPerBlock, 0, stream>>>(
            shape, input_geometry, y, activation, weight, partial_images, is_transposed);
      });
}

void launch_partial_image_sum(cudaStream_t stream, const float* partial_images, int image_count,
                              int64_t pixel_count, const float* bias, float* y) {
  sum_partial_images<<<compute_block_count(pixel_count), kThreadsPerBlock, 0, stream>>>(
      partial_images, image_count, pixel_count, bias, y);
  check_cuda(cudaGetLastError());
}

}  // namespace denoise::kernels::cuda
