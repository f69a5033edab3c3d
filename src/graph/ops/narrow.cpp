#include "graph/ops/narrow.h"

#include "core/error.h"

namespace denoise::graph::ops {

void Narrow::validate(int input_channel_count) const {
  if (start + length <= input_channel_count) return;
  throw InputError("`start` + `length` is {}, expected at most the channel count, {}",
                   start + length, input_channel_count);
}

}  // namespace denoise::graph::ops
