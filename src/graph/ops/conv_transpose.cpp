#include "graph/ops/conv_transpose.h"

#include "core/error.h"

namespace denoise::graph::ops {

void ConvTranspose::validate(int input_channel_count) const {
  filter.validate(input_channel_count);
  if (output_padding < std::max(filter.stride, filter.dilation)) return;
  throw InputError("`output_padding` is {}, expected less than `stride`, {}, or `dilation`, {}",
                   output_padding, filter.stride, filter.dilation);
}

}  // namespace denoise::graph::ops
