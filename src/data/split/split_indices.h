#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "io/slice_reader.h"

// Deterministic train/validation splits. `validation_fraction` is the requested fraction of
// validation slices. The splits use no seed, so that runs on one dataset are comparable, and a
// branched run never validates on its parent's training slices.
namespace denoise::data {

/// Slice indices in ascending order. Neither vector is empty.
struct SplitIndices {
  std::vector<int32_t> training;
  std::vector<int32_t> validation;
};

/// Holds out the last slices, so that in a stack in scan order few of them are adjacent to a
/// training slice. Requires `slice_count` >= 2.
SplitIndices split_by_slice(int64_t slice_count, double validation_fraction);

/// Like split_by_slice(), but assigns each duplicate to the split of its first occurrence. In a
/// long volume in scan order, the slices directly before the validation slices are in neither
/// split. Requires two distinct slices.
SplitIndices split_volume(const io::SliceReader& targets,
                          std::span<const int32_t> first_occurrences, double validation_fraction);

/// Removes the training slices that duplicate a validation slice. The result may have no training
/// slices.
SplitIndices remove_leaked_slices(SplitIndices split, std::span<const int32_t> first_occurrences);

/// Holds out entire patients. `patient_ids` has one element per slice and two distinct values.
SplitIndices split_by_patient(std::span<const int64_t> patient_ids, double validation_fraction);

}  // namespace denoise::data
