#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "io/slice_reader.h"

namespace denoise::data {

/// The division of a reader's slices into series, which are runs of spatially adjacent slices, and
/// the number of neighbors that a network reads. Immutable.
class SliceAdjacency {
 public:
  /// `follows_previous[i]` is whether slice i continues the series of slice i - 1.
  SliceAdjacency(int adjacent_slice_count, std::vector<bool> follows_previous);

  /// The number of neighbors on each side.
  [[nodiscard]] int get_adjacent_slice_count() const { return adjacent_slice_count_; }
  [[nodiscard]] int get_stacked_slice_count() const { return 2 * adjacent_slice_count_ + 1; }

  /// The index of the first slice of each series.
  [[nodiscard]] std::vector<int64_t> list_series_offsets() const;

  /// Returns `index + offset`, clamped to the series of `index`.
  [[nodiscard]] int64_t find_neighbor(int64_t index, int offset) const;

  /// Returns a copy in which no slice of `subset` has a neighbor outside it. An empty `subset`
  /// selects all slices.
  [[nodiscard]] SliceAdjacency restrict_to_subset(std::span<const int32_t> subset) const;

  /// Reads `region` of slice `index` and its neighbors, in ascending order, into `pixels`:
  /// [stacked slices, channels, height, width]. Throws InputError for a NaN or an infinity.
  void read_stacked_slices(const io::SliceReader& slices, int64_t index, const Rect& region,
                           std::span<float> pixels) const;

 private:
  int adjacent_slice_count_;
  std::vector<bool> follows_previous_;
};

}  // namespace denoise::data
