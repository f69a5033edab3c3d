#include "data/checks/pair_order.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "core/error.h"
#include "data/dataset.h"
#include "data/statistics/image_statistics.h"

namespace denoise::data {
namespace {

constexpr int64_t kOrderSampleCount = 16;

// A distance is 1 - correlation, which is invariant to gain and offset.
constexpr double kMaxMatchDistance = 0.5;
// Thresholds for Match::compute_distance_ratio(). The check fails if a third of the samples are
// below kLikelyMismatchRatio, or if one sample is below kCertainMismatchRatio.
constexpr double kLikelyMismatchRatio = 0.8;
constexpr double kCertainMismatchRatio = 0.2;

struct Match {
  int64_t input_index = 0;
  int64_t target_index = 0;
  Orientation orientation;
  double distance = 0;
  double paired_distance = 0;

  /// The epsilon absorbs rounding errors between identical targets.
  [[nodiscard]] double compute_distance_ratio() const {
    return (distance + 1e-5) / (paired_distance + 1e-5);
  }
};

double compute_distance(const Image& input, const Image& target) {
  return 1 - compute_moments(input, target).compute_correlation();
}

bool is_nearly_constant(const Image& image) {
  const Moments moments = compute_moments(image, image);
  return std::sqrt(moments.first_variance) <= 1e-5 * std::abs(moments.first_mean);
}

Match find_best_match(int64_t index, const Image& input, const std::map<int64_t, Image>& targets) {
  const double paired_distance = compute_distance(input, targets.at(index));
  Match best_match{index, index, {}, paired_distance, paired_distance};
  for (unsigned orientation_bits = 0; orientation_bits < 8; ++orientation_bits) {
    const Orientation orientation{(orientation_bits & 1U) != 0, (orientation_bits & 2U) != 0,
                                  (orientation_bits & 4U) != 0};
    Image oriented_input = input;
    apply_orientation(oriented_input.pixels, input.extent, orientation);
    for (const auto& [target_index, target] : targets) {
      const double distance = compute_distance(oriented_input, target);
      if (distance < best_match.distance) {
        best_match = {index, target_index, orientation, distance, paired_distance};
      }
    }
  }
  return best_match;
}

[[noreturn]] void reject_match(const Match& match, const io::SliceReader& inputs,
                               const io::SliceReader& targets) {
  const char* transform = match.orientation == Orientation{.transpose = true}
                              ? ", transposed,"
                              : ", flipped or rotated,";
  const bool is_paired_target = match.target_index == match.input_index;
  throw InputError(
      "{}{} matches {} better than {} (correlation {:.3f} versus {:.3f}); save inputs and "
      "targets in the same {}, {}",
      inputs.describe_slice(match.input_index), match.orientation == Orientation{} ? "" : transform,
      targets.describe_slice(match.target_index),
      is_paired_target ? "in its stored orientation"
                       : "the paired target, " + targets.describe_slice(match.input_index),
      1 - match.distance, 1 - match.paired_distance, is_paired_target ? "orientation" : "order",
      kCheckPairsHint);
}

}  // namespace

void check_pair_order(const io::SliceReader& inputs, const io::SliceReader& targets) {
  const std::vector<int64_t> sample_indices =
      select_sample_indices(inputs.get_slice_count(), kOrderSampleCount);
  std::map<int64_t, Image> thumbnails;  // with the neighbors, to detect an off-by-one order
  int crop_size = kMaxCropSide;
  for (const int64_t index : sample_indices) {
    for (const int64_t neighbor_index : {index - 1, index, index + 1}) {
      if (neighbor_index < 0 || neighbor_index >= inputs.get_slice_count()) continue;
      thumbnails.try_emplace(neighbor_index);
      const Extent extent = targets.get_slice_extent(neighbor_index);
      crop_size = std::min({crop_size, extent.height, extent.width});
    }
  }
  if (crop_size < kMinCropSide) return;
  for (auto& [index, thumbnail] : thumbnails) thumbnail = read_thumbnail(targets, index, crop_size);

  std::vector<Match> mismatches;
  for (const int64_t index : sample_indices) {
    const Image input = read_thumbnail(inputs, index, crop_size);
    if (is_nearly_constant(input) || is_nearly_constant(thumbnails.at(index))) continue;
    const Match match = find_best_match(index, input, thumbnails);
    if (match.distance < kMaxMatchDistance &&
        match.compute_distance_ratio() < kLikelyMismatchRatio) {
      mismatches.push_back(match);
    }
  }
  if (mismatches.empty()) return;
  const Match strongest_mismatch = std::ranges::min(mismatches, {}, &Match::compute_distance_ratio);
  if (strongest_mismatch.compute_distance_ratio() < kCertainMismatchRatio ||
      3 * mismatches.size() >= sample_indices.size()) {
    reject_match(strongest_mismatch, inputs, targets);
  }
}

}  // namespace denoise::data
