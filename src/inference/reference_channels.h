#pragma once

#include <ATen/core/Tensor.h>

namespace denoise::inference {

/// Returns the channels of `inputs`, [N, C, H, W], with which an output of `channel_count` channels
/// is compared: the central ones, which are the center slice if there are adjacent slices. If C is
/// less than `channel_count`, repeats the central channel. The result is contiguous, and is a view
/// of `inputs` if possible.
inline at::Tensor select_reference_channels(const at::Tensor& inputs, int64_t channel_count) {
  const int64_t surplus_count = inputs.size(1) - channel_count;
  if (surplus_count >= 0) return inputs.narrow(1, surplus_count / 2, channel_count).contiguous();
  return inputs.narrow(1, inputs.size(1) / 2, 1).repeat({1, channel_count, 1, 1});
}

}  // namespace denoise::inference
