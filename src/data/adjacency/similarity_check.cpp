#include "data/adjacency/similarity_check.h"

#include <algorithm>
#include <climits>
#include <vector>

#include "core/error.h"
#include "data/dataset.h"
#include "data/statistics/image_statistics.h"

namespace denoise::data {
namespace {

// A distance is 1 - correlation, of block means.
constexpr double kMaxSimilarDistance = 0.01;
constexpr double kMaxNeighborDistanceRatio = 0.7;  // relative to a distant slice
constexpr double kUnrelatedDistance = 0.4;         // assumed if a series has no distant slice
constexpr int64_t kMinDistantLag = 3;

bool is_next_slice_unrelated(const io::SliceReader& slices, const SliceAdjacency& adjacency,
                             int64_t index) {
  const Image image = read_center_crop(slices, index);
  if (image.get_min_side() < kMinCropSide) return false;
  const int block_size = std::max(4, image.get_min_side() / 32);
  const Image blocks = downsample_image(image, block_size);
  const double block_variance = compute_moments(blocks, blocks).first_variance;
  if (block_variance == 0) return false;
  const auto compute_block_distance = [&](int64_t other_index) {
    const Image other_blocks = downsample_image(read_center_crop(slices, other_index), block_size);
    return 1 - compute_moments(blocks, other_blocks).compute_correlation();
  };

  // The distance that noise alone causes; the factor allows for correlated noise.
  const double fine_variance = compute_moments(image, image).first_variance - block_variance;
  const double noise_distance = 4 * fine_variance / (block_size * block_size * block_variance);
  const double neighbor_distance = compute_block_distance(index + 1);
  if (neighbor_distance <= kMaxSimilarDistance + noise_distance) return false;

  const int64_t first_index = adjacency.find_neighbor(index, -INT_MAX);
  const int64_t slice_count = adjacency.find_neighbor(index, INT_MAX) + 1 - first_index;
  const int64_t lag = slice_count / 2;
  const double distant_distance =
      lag < kMinDistantLag
          ? kUnrelatedDistance
          : compute_block_distance(first_index + (index - first_index + lag) % slice_count);
  return neighbor_distance > kMaxNeighborDistanceRatio * distant_distance;
}

}  // namespace

void check_neighbor_similarity(const io::SliceReader& slices, const SliceAdjacency& adjacency,
                               std::span<const int64_t> indices) {
  constexpr int64_t kMaxSampleCount = 32;
  const std::vector<int64_t> sample_indices =
      select_sample_indices(std::ssize(indices), kMaxSampleCount);
  std::vector<int64_t> unrelated_indices;
  for (const int64_t sample_index : sample_indices) {
    const int64_t index = indices[sample_index];
    if (is_next_slice_unrelated(slices, adjacency, index)) unrelated_indices.push_back(index);
  }
  if (3 * unrelated_indices.size() <= sample_indices.size()) return;
  throw InputError(
      "`data.adjacent_slice_count` is {}, but consecutive slices are unrelated in {} of {} sampled "
      "pairs, such as {} and {}; store each volume in scan order, {}",
      adjacency.get_adjacent_slice_count(), unrelated_indices.size(), sample_indices.size(),
      slices.describe_slice(unrelated_indices.front()),
      slices.describe_slice(unrelated_indices.front() + 1), kCheckPairsHint);
}

}  // namespace denoise::data
