#include "graph/ops/prelu.h"

#include "core/error.h"

namespace denoise::graph::ops {

void Prelu::validate(int input_channel_count) const {
  if (slope_count == 1 || slope_count == input_channel_count) return;
  throw InputError("`num_parameters` is {}, expected 1 or the channel count, {}", slope_count,
                   input_channel_count);
}

}  // namespace denoise::graph::ops
