#include "data/adjacency/slice_adjacency.h"

#include <iterator>
#include <utility>

namespace denoise::data {

SliceAdjacency::SliceAdjacency(int adjacent_slice_count, std::vector<bool> follows_previous)
    : adjacent_slice_count_(adjacent_slice_count), follows_previous_(std::move(follows_previous)) {
  follows_previous_.at(0) = false;
}

std::vector<int64_t> SliceAdjacency::list_series_offsets() const {
  std::vector<int64_t> offsets;
  for (int64_t index = 0; index < std::ssize(follows_previous_); ++index) {
    if (!follows_previous_[index]) offsets.push_back(index);
  }
  return offsets;
}

int64_t SliceAdjacency::find_neighbor(int64_t index, int offset) const {
  for (; offset < 0 && follows_previous_[index]; ++offset) --index;
  const int64_t last_index = std::ssize(follows_previous_) - 1;
  for (; offset > 0 && index < last_index && follows_previous_[index + 1]; --offset) ++index;
  return index;
}

SliceAdjacency SliceAdjacency::restrict_to_subset(std::span<const int32_t> subset) const {
  std::vector<bool> is_selected(follows_previous_.size(), subset.empty());
  for (const int32_t index : subset) is_selected[index] = true;
  SliceAdjacency adjacency = *this;
  for (size_t index = 1; index < is_selected.size(); ++index) {
    if (is_selected[index] != is_selected[index - 1]) adjacency.follows_previous_[index] = false;
  }
  return adjacency;
}

void SliceAdjacency::read_stacked_slices(const io::SliceReader& slices, int64_t index,
                                         const Rect& region, std::span<float> pixels) const {
  const int64_t element_count = std::ssize(pixels) / get_stacked_slice_count();
  for (int offset = -adjacent_slice_count_; offset <= adjacent_slice_count_; ++offset) {
    io::read_finite_region(
        slices, find_neighbor(index, offset), region,
        pixels.subspan((offset + adjacent_slice_count_) * element_count, element_count));
  }
}

}  // namespace denoise::data
