#include "graph/pooling.h"

#include "core/error.h"

namespace denoise::graph {

void Pooling::validate(int /*input_channel_count*/) const {
  if (padding <= kernel_size / 2) return;
  throw InputError("`padding` is {}, expected at most half of `kernel`, {}", padding, kernel_size);
}

}  // namespace denoise::graph
