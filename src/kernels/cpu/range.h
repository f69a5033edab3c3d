#pragma once

#include <algorithm>
#include <cstdint>

#include "core/bytes.h"

namespace denoise::kernels::cpu {

/// The half-open interval [begin, end) of indices.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  [[nodiscard]] constexpr int64_t size() const { return end - begin; }
  [[nodiscard]] constexpr bool empty() const { return end <= begin; }
  [[nodiscard]] constexpr bool contains(int64_t index) const {
    return begin <= index && index < end;
  }

  /// Returns one of `partition_count` contiguous partitions, whose sizes differ by at most 1.
  [[nodiscard]] constexpr Range get_partition(int64_t partition_index,
                                              int64_t partition_count) const {
    return {begin + size() * partition_index / partition_count,
            begin + size() * (partition_index + 1) / partition_count};
  }

  /// Returns the intersection with `other`, which has size 0 if the ranges are disjoint.
  [[nodiscard]] constexpr Range intersect(Range other) const {
    const int64_t common_begin = std::max(begin, other.begin);
    return {common_begin, std::max(common_begin, std::min(end, other.end))};
  }
};

/// Partitions `range` evenly into the minimum number of blocks of at most `max_block_size`, and
/// calls `visit(block)` for each.
template <typename Visitor>
void for_each_block(Range range, int64_t max_block_size, const Visitor& visit) {
  const int64_t block_count = ceil_div(range.size(), max_block_size);
  for (int64_t block_index = 0; block_index < block_count; ++block_index) {
    visit(range.get_partition(block_index, block_count));
  }
}

/// Returns the indices i in [0, `step_count`) with 0 <= `start` + i * `step` < `length`.
constexpr Range find_in_bounds_steps(int start, int step, int step_count, int length) {
  const int begin = start < 0 ? std::min(step_count, static_cast<int>(ceil_div(-start, step))) : 0;
  const int end =
      start < length ? std::min(step_count, static_cast<int>(ceil_div(length - start, step))) : 0;
  return {begin, std::max(begin, end)};
}

}  // namespace denoise::kernels::cpu
