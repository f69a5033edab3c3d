#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "core/hasher.h"
#include "data/dataset.h"
#include "data/options.h"

// Keeps the validation slices disjoint from the training slices.
namespace denoise::data {

struct DatasetSplits {
  Dataset training;
  Dataset validation;
};

struct HoldoutOptions {
  std::string dataset_name;  // for messages: "the train split"
  double validation_fraction = 0;
  std::span<const int64_t> patient_ids;  // one per slice, or empty
  std::string missing_patients_reason;   // logged if there are fewer than two patients
  SelectionVersion selection_version = SelectionVersion::kV2;
  bool has_distinct_targets = false;  // skips the search for duplicates
};

/// Splits `dataset`, which has no subset, by patient if possible and otherwise by slice. Logs the
/// split and adds it to `fingerprint`. Throws InputError if there are fewer than two slices.
DatasetSplits create_holdout_split(const Dataset& dataset, const HoldoutOptions& options,
                                   Hasher& fingerprint);

/// Throws InputError if a validation slice duplicates a training slice. Does nothing if `options`
/// disable the pair checks or select SelectionVersion::kV1.
void check_no_overlap(const io::SliceReader& training_slices,
                      const io::SliceReader& validation_slices, const DataOptions& options);

}  // namespace denoise::data
