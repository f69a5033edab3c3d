#include "data/split/holdout.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "core/error.h"
#include "core/format.h"
#include "data/split/duplicate_slices.h"
#include "data/split/split_indices.h"

namespace denoise::data {
namespace {

struct SelectedSplit {
  SplitIndices indices;
  bool is_by_patient = false;
};

bool has_multiple_patients(std::span<const int64_t> patient_ids) {
  return std::ranges::adjacent_find(patient_ids, std::not_equal_to{}) != patient_ids.end();
}

SelectedSplit select_split(const io::SliceReader& targets, const HoldoutOptions& options) {
  const double fraction = options.validation_fraction;
  const bool is_by_patient = has_multiple_patients(options.patient_ids);
  const SplitIndices indices = is_by_patient ? split_by_patient(options.patient_ids, fraction)
                                             : split_by_slice(targets.get_slice_count(), fraction);
  if (options.selection_version == SelectionVersion::kV1) return {indices, is_by_patient};
  std::vector<int32_t> first_occurrences(targets.get_slice_count());
  std::iota(first_occurrences.begin(), first_occurrences.end(), 0);
  if (!options.has_distinct_targets) first_occurrences = find_first_occurrences(targets);
  // Repeated scans of one phantom have a single target, which is necessarily in both splits.
  if (std::ranges::max(first_occurrences) == 0) return {indices, is_by_patient};
  if (is_by_patient) {
    const SplitIndices disjoint_indices = remove_leaked_slices(indices, first_occurrences);
    // Otherwise the patients are copies of one dataset, such as one directory per noise level.
    if (!disjoint_indices.training.empty()) return {disjoint_indices, true};
  }
  return {split_volume(targets, first_occurrences, fraction), false};
}

}  // namespace

DatasetSplits create_holdout_split(const Dataset& dataset, const HoldoutOptions& options,
                                   Hasher& fingerprint) {
  const int64_t slice_count = dataset.size();
  if (slice_count < 2) {
    throw InputError("{} has {}, expected at least 2 for a train/validation split",
                     options.dataset_name, format_count(slice_count, "slice"));
  }
  auto [indices, is_by_patient] = select_split(*dataset.targets, options);
  const int64_t training_count = std::ssize(indices.training);
  const int64_t validation_count = std::ssize(indices.validation);
  spdlog::info("Training on {} of {} and validating on {}, split by {}",
               format_count(training_count, "slice"), options.dataset_name,
               format_count(validation_count, "slice"), is_by_patient ? "patient" : "slice");
  fingerprint.update(std::as_bytes(std::span(indices.validation)));
  const int64_t omitted_count = slice_count - training_count - validation_count;
  if (omitted_count > 0) {
    spdlog::info("Omitting {} from training: {}", format_count(omitted_count, "slice"),
                 is_by_patient
                     ? "duplicates of validation targets"
                     : "a gap before the validation slices, because the volume is in scan order");
    fingerprint.update(omitted_count);
  }
  if (!is_by_patient) {
    spdlog::warn(
        "{}; a patient can be in both splits, so validation scores may be optimistically biased",
        has_multiple_patients(options.patient_ids) ? "the patients have identical targets"
                                                   : options.missing_patients_reason);
  }
  DatasetSplits splits{dataset, dataset};
  splits.training.subset = std::move(indices.training);
  splits.validation.subset = std::move(indices.validation);
  return splits;
}

void check_no_overlap(const io::SliceReader& training_slices,
                      const io::SliceReader& validation_slices, const DataOptions& options) {
  if (!options.check_pairs || options.selection_version == SelectionVersion::kV1) return;
  const std::optional<Overlap> overlap = find_overlap(training_slices, validation_slices);
  if (!overlap) return;
  throw InputError(
      "{} of the {} validation slices are also in the training set: {} is a duplicate of {}; "
      "remove them from one set, {}",
      overlap->slice_count, validation_slices.get_slice_count(),
      validation_slices.describe_slice(overlap->validation_index),
      training_slices.describe_slice(overlap->training_index), kCheckPairsHint);
}

}  // namespace denoise::data
