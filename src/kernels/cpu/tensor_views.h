#pragma once

// Non-owning views of the four kinds of tensor that a kernel accesses. Each includes the parameters
// of the elementwise operations that are fused into its loads or stores, so the loops in row_io.h
// and winograd_tiles.h are generic over the view type.

#include <algorithm>
#include <span>

#include "kernels/cpu/range.h"
#include "kernels/kernel.h"

namespace denoise::kernels::cpu {

inline constexpr int kFloatsPerCacheLine = 16;

/// The addressing of a cropped channels-last tensor. Strides and offsets are in floats.
struct TensorLayout {
  TensorLayout() = default;
  TensorLayout(Extent cropped_extent, Extent stored_extent, Offset crop_offset,
               int first_channel_index, int tensor_channel_count)
      : extent(cropped_extent),
        channel_count(tensor_channel_count),
        concat_channels{first_channel_index, first_channel_index + tensor_channel_count},
        row_stride(int64_t{stored_extent.width} * channel_count),
        slice_stride(stored_extent.height * row_stride),
        origin_offset(crop_offset.y * row_stride + int64_t{crop_offset.x} * channel_count) {}

  [[nodiscard]] int64_t get_offset(int slice_index, int64_t y, int64_t x) const {
    return origin_offset + slice_index * slice_stride + y * row_stride + x * channel_count;
  }

  Extent extent;  // out-of-bounds loads return 0, and out-of-bounds stores are discarded
  int channel_count = 0;
  Range concat_channels;  // the indices of this tensor's channels in the concatenation
  int64_t row_stride = 0;
  int64_t slice_stride = 0;
  int64_t origin_offset = 0;
};

/// Loads the activation z of a stored tensor y.
struct InputView {
  TensorLayout layout;
  KernelInput input;
};

/// Loads the gradient with respect to the kernel's output y.
struct GradOutputView {
  TensorLayout layout;
  GradOutput grad_output;
};

/// Adds the bias and stores the kernel's output y.
struct OutputView {
  TensorLayout layout;
  float* y = nullptr;
  const float* bias = nullptr;
  bool needs_sums = true;  // if false, a kernel may leave PartialSums unchanged
};

/// Multiplies the gradient with respect to z by the activation's derivative, and stores it.
struct GradInputView {
  TensorLayout layout;
  KernelInput input;
  GradInput grad_input;
};

/// A range of channels of the concatenation of `views`.
template <typename View>
struct ConcatView {
  std::span<const View> views;
  Range channels;

  [[nodiscard]] ConcatView select_channels(Range selected_channels) const {
    return {views, channels.intersect(selected_channels)};
  }

  /// Returns the number of selected channels that precede those of `view`.
  [[nodiscard]] int64_t get_channel_offset(const View& view) const {
    return std::clamp(view.layout.concat_channels.begin, channels.begin, channels.end) -
           channels.begin;
  }
};

/// Intersects `concat_channels` with the channels of `view`, and returns indices local to `view`.
template <typename View>
Range get_local_channels(const View& view, Range concat_channels) {
  const Range intersection = view.layout.concat_channels.intersect(concat_channels);
  return {intersection.begin - view.layout.concat_channels.begin,
          intersection.end - view.layout.concat_channels.begin};
}

using InputTensors = ConcatView<InputView>;
using GradOutputTensor = ConcatView<GradOutputView>;
using OutputTensor = ConcatView<OutputView>;
using GradInputTensors = ConcatView<GradInputView>;

/// BatchNorm's two sums over one block of pixels, indexed by channel of the concatenation.
struct PartialSums {
  float* values = nullptr;    // sum(v), where v is the stored value
  float* products = nullptr;  // sum(v * y)
};

}  // namespace denoise::kernels::cpu
