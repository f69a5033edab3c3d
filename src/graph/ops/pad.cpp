#include "graph/ops/pad.h"

#include <algorithm>

#include "core/error.h"

namespace denoise::graph::ops {

void Pad::validate(int /*input_channel_count*/) const {
  if (mode != PaddingMode::kConstant && value != 0) {
    throw InputError("`value` is {}, expected 0 with `mode: {}`", value,
                     kModeNames[static_cast<size_t>(mode)]);
  }
  if (mode == PaddingMode::kCircular && std::ranges::min(margins) < 0) {
    throw InputError("`padding` is {}, expected at least 0 with `mode: circular`",
                     std::ranges::min(margins));
  }
}

Extent Pad::infer_extent(std::span<const Extent> input_extents) const {
  const auto infer_length = [this](int length, int leading_margin, int trailing_margin) {
    const int margin = std::max(leading_margin, trailing_margin);
    const int min_length = mode == PaddingMode::kReflect ? margin + 1 : margin;
    if (length < min_length && (mode == PaddingMode::kReflect || mode == PaddingMode::kCircular)) {
      throw InputError("input has a side of {} pixels, expected at least {} for {} padding of {}",
                       length, min_length, kModeNames[static_cast<size_t>(mode)], margin);
    }
    const bool is_empty = length + std::min(leading_margin, 0) + std::min(trailing_margin, 0) <= 0;
    return is_empty ? 0 : length + leading_margin + trailing_margin;
  };
  const auto [left, right, top, bottom] = margins;
  return {infer_length(input_extents.front().height, top, bottom),
          infer_length(input_extents.front().width, left, right)};
}

PixelRange Pad::compute_input_range(PixelRange output, Axis axis) const {
  const int64_t first = output.first - get_leading_margin(axis.is_vertical);
  const int64_t last = output.last - get_leading_margin(axis.is_vertical);
  if (mode != PaddingMode::kReflect) return {first, last};
  return {std::min(first, 2 * (axis.input_length - int64_t{1}) - last), std::max(last, -first)};
}

// LibTorch requires an input that is larger than a reflected or a negative margin.
Equivariance Pad::get_equivariance() const {
  const auto [min_margin, max_margin] = std::ranges::minmax(margins);
  return {1, 1, std::max(-min_margin, max_margin)};
}

}  // namespace denoise::graph::ops
