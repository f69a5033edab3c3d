#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <utility>

namespace denoise::engine {

/// A batch that is read on demand, so that it never has to be in memory at once.
struct BatchReader {
  int slice_count = 0;
  /// Returns the inputs and the targets of consecutive slices, valid until the next call. A step
  /// reads each slice several times, and must receive the same values each time.
  std::function<std::pair<at::Tensor, at::Tensor>(int first_index, int slice_count)> read_slices;
};

}  // namespace denoise::engine
