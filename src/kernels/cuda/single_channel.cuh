#pragma once

// Common code of the convolutions with one input or output channel. They compute in fp32, since
// tensor cores would be underutilized. Each lane processes one channel of the multichannel tensor,
// with that channel's taps in registers, so that a warp's loads and stores are coalesced.

#include "kernels/cuda/common.cuh"

namespace denoise::kernels::cuda {

/// The number of adjacent pixels that a lane processes at a time.
inline constexpr int kStripWidth = 8;

/// Adjacent pixels of one channel. Pixel i is accessed only if bit i of `valid_mask` is set.
template <typename Element>
struct MaskedRow {
  __device__ MaskedRow(const TensorView& view, int slice_index, int y, int x, int channel,
                       unsigned mask)
      : data(static_cast<Element*>(view.data) + compute_pixel_offset(view, slice_index, y, x) +
             channel),
        stride(view.spec.channel_count),
        valid_mask(mask) {}

  /// Loads `values` without conversion to float, which would stall until the loads complete.
  template <int kPixelCount>
  __device__ __forceinline__ void load_values(Element (&values)[kPixelCount]) const {
#pragma unroll
    for (int i = 0; i < kPixelCount; ++i) values[i] = is_valid(i) ? data[i * stride] : Element{};
  }

  __device__ __forceinline__ void store_values(const float (&values)[kStripWidth]) const {
#pragma unroll
    for (int i = 0; i < kStripWidth; ++i) {
      const Element value = values[i];
      if (is_valid(i)) data[i * stride] = value;
    }
  }

  __device__ bool is_valid(int i) const { return (valid_mask >> i & 1) != 0; }

  Element* data;
  int stride;
  unsigned valid_mask;
};

/// Sets the bits in [begin, end), with both bounds clamped to [0, 16].
__device__ __forceinline__ unsigned make_range_mask(int begin, int end) {
  return ((1U << min(max(end, 0), 16)) - 1) & ~((1U << min(max(begin, 0), 16)) - 1);
}

/// Returns the padding of the transposed convolution.
inline Offset compute_transposed_padding(const ImageView& image) {
  return {image.kernel_size - 1 - image.padding.y, image.kernel_size - 1 - image.padding.x};
}

/// Calls `launch_kernel` with the kernel size (1, 3 or 5) and element type as template arguments.
template <typename Function>
void dispatch_size_and_dtype(int kernel_size, DType dtype, Function launch_kernel) {
  dispatch_dtype(nullptr, dtype, [&]<typename Element>(Element* /*data*/) {
    if (kernel_size == 1) launch_kernel.template operator()<1, Element>();
    if (kernel_size == 3) launch_kernel.template operator()<3, Element>();
    if (kernel_size == 5) launch_kernel.template operator()<5, Element>();
  });
  check_cuda(cudaGetLastError());
}

}  // namespace denoise::kernels::cuda
