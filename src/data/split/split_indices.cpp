#include "data/split/split_indices.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/random.h"
#include "data/statistics/image_statistics.h"

namespace denoise::data {
namespace {

template <typename Predicate>
SplitIndices partition_slices(int64_t slice_count, const Predicate& is_validation) {
  SplitIndices split;
  for (int32_t index = 0; index < slice_count; ++index) {
    (is_validation(index) ? split.validation : split.training).push_back(index);
  }
  return split;
}

/// Returns whether adjacent slices are much more similar than distant ones.
bool is_in_scan_order(const io::SliceReader& slices, std::span<const int32_t> indices) {
  constexpr int64_t kSampleCount = 16;
  const int slice_count = static_cast<int>(indices.size());
  std::vector<double> adjacent_distances;
  std::vector<double> distant_distances;
  for (const int64_t sample_index : select_sample_indices(slice_count - 1, kSampleCount)) {
    const Image thumbnail = read_thumbnail(slices, indices[sample_index]);
    if (compute_moments(thumbnail, thumbnail).first_variance == 0) continue;
    const auto compute_lag_distance = [&](int64_t lag) {
      const Image lagged_thumbnail =
          read_thumbnail(slices, indices[(sample_index + lag) % slice_count]);
      return lagged_thumbnail.extent == thumbnail.extent
                 ? 1 - compute_moments(thumbnail, lagged_thumbnail).compute_correlation()
                 : 1;
    };
    Random random({static_cast<uint64_t>(sample_index)});
    adjacent_distances.push_back(compute_lag_distance(1));
    distant_distances.push_back(
        compute_lag_distance(random.sample_int(slice_count / 4, 3 * slice_count / 4)));
  }
  // The epsilon absorbs rounding errors between slices that differ only in gain or offset.
  return compute_quantile(adjacent_distances, 0.5) + 1e-9 <
         0.5 * compute_quantile(distant_distances, 0.5);
}

}  // namespace

SplitIndices split_by_slice(int64_t slice_count, double validation_fraction) {
  const auto validation_count = std::clamp<int64_t>(
      std::llround(static_cast<double>(slice_count) * validation_fraction), 1, slice_count - 1);
  return partition_slices(slice_count,
                          [&](int32_t index) { return index >= slice_count - validation_count; });
}

SplitIndices split_volume(const io::SliceReader& targets,
                          std::span<const int32_t> first_occurrences, double validation_fraction) {
  constexpr int64_t kMinVolumeSliceCount = 30;
  constexpr int64_t kSlicesPerGapSlice = 20;
  constexpr int64_t kMaxGapSliceCount = 32;
  std::vector<int32_t> distinct_indices;
  for (int32_t index = 0; index < std::ssize(first_occurrences); ++index) {
    if (first_occurrences[index] == index) distinct_indices.push_back(index);
  }
  const int64_t distinct_count = std::ssize(distinct_indices);
  const int64_t boundary_index =
      split_by_slice(distinct_count, validation_fraction).validation.front();
  int64_t gap_slice_count = 0;
  if (distinct_count >= kMinVolumeSliceCount && is_in_scan_order(targets, distinct_indices)) {
    gap_slice_count = std::min(
        {ceil_div(distinct_count, kSlicesPerGapSlice), kMaxGapSliceCount, boundary_index / 2});
  }
  SplitIndices split = partition_slices(targets.get_slice_count(), [&](int32_t index) {
    return first_occurrences[index] >= distinct_indices[boundary_index];
  });
  std::erase_if(split.training, [&](int32_t index) {
    return first_occurrences[index] >= distinct_indices[boundary_index - gap_slice_count];
  });
  return split;
}

SplitIndices remove_leaked_slices(SplitIndices split, std::span<const int32_t> first_occurrences) {
  std::set<int32_t> validation_occurrences;
  for (const int32_t index : split.validation) {
    validation_occurrences.insert(first_occurrences[index]);
  }
  std::erase_if(split.training, [&](int32_t index) {
    return validation_occurrences.contains(first_occurrences[index]);
  });
  return split;
}

SplitIndices split_by_patient(std::span<const int64_t> patient_ids, double validation_fraction) {
  const auto hash_patient = [&](size_t slice_index) {
    return Random({static_cast<uint64_t>(patient_ids[slice_index])})();
  };
  std::map<uint64_t, int> slice_counts_by_patient;  // keyed by hash, which shuffles the patients
  for (size_t index = 0; index < patient_ids.size(); ++index)
    ++slice_counts_by_patient[hash_patient(index)];

  double remaining_count = validation_fraction * static_cast<double>(patient_ids.size());
  std::set<uint64_t> validation_hashes;
  for (const auto& [patient_hash, slice_count] : slice_counts_by_patient) {
    const bool reduces_error = slice_count < 2 * remaining_count;
    if (reduces_error && validation_hashes.size() + 1 < slice_counts_by_patient.size()) {
      validation_hashes.insert(patient_hash);
      remaining_count -= slice_count;
    }
  }
  if (validation_hashes.empty()) {
    const auto get_slice_count = [](const auto& entry) { return entry.second; };
    validation_hashes.insert(
        std::ranges::min_element(slice_counts_by_patient, {}, get_slice_count)->first);
  }
  return partition_slices(std::ssize(patient_ids), [&](int32_t index) {
    return validation_hashes.contains(hash_patient(index));
  });
}

}  // namespace denoise::data
