#include "io/format.h"

namespace denoise::io {

ArrayLayout get_output_layout(const Stack& stack) {
  const ArrayLayout layout =
      stack.layout.shape.empty() ? ArrayLayout{{1, 1, 1}, 0, 1, 2} : stack.layout;
  return layout.resize(stack.reader->get_slice_count(), stack.get_output_channel_count(),
                       stack.reader->get_extent());
}

}  // namespace denoise::io
