#include "graph/ops/multiply.h"

#include <algorithm>

#include "core/error.h"

namespace denoise::graph::ops {

int Multiply::infer_channel_count(std::span<const int> input_channel_counts) {
  const int expected = std::ranges::max(input_channel_counts);
  for (const int channel_count : input_channel_counts) {
    if (channel_count == expected || channel_count == 1) continue;
    throw InputError("inputs have {} and {} channels, expected equal channel counts or one channel",
                     expected, channel_count);
  }
  return expected;
}

}  // namespace denoise::graph::ops
