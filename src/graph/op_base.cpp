#include "graph/op_base.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>

#include "core/error.h"

namespace denoise::graph {

int64_t ParameterSpec::count_elements() const {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Extent scale_extent(Extent extent, int factor) {
  const int max_length = std::numeric_limits<int>::max() / 2 / factor;
  if (std::max(extent.height, extent.width) > max_length) {
    throw InputError("input has {} x {} pixels, expected at most {} per side for a factor of {}",
                     extent.height, extent.width, max_length, factor);
  }
  return {extent.height * factor, extent.width * factor};
}

void check_channel_divisor(std::string_view divisor_name, int divisor, int channel_count) {
  if (channel_count % divisor == 0) return;
  throw InputError("`{}` is {}, expected a divisor of the channel count, {}", divisor_name, divisor,
                   channel_count);
}

std::vector<ParameterSpec> list_affine_parameters(bool is_affine, int channel_count) {
  if (!is_affine) return {};
  return {{.name = "weight", .shape = {channel_count}, .initial_mean = 1},
          {.name = "bias", .shape = {channel_count}}};
}

int OpBase::infer_channel_count(std::span<const int> input_channel_counts) {
  const int expected = input_channel_counts.front();
  for (const int channel_count : input_channel_counts) {
    if (channel_count == expected) continue;
    throw InputError("inputs have {} and {} channels, expected equal channel counts", expected,
                     channel_count);
  }
  return expected;
}

Extent OpBase::infer_extent(std::span<const Extent> input_extents) {
  const Extent expected = input_extents.front();
  for (const Extent extent : input_extents) {
    if (extent == expected) continue;
    throw InputError(
        "inputs have {} x {} and {} x {} pixels, expected equal sizes; change a `padding` or add "
        "a `crop` layer",
        expected.height, expected.width, extent.height, extent.width);
  }
  return expected;
}

}  // namespace denoise::graph
