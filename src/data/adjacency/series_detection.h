#pragma once

#include "data/adjacency/slice_adjacency.h"
#include "data/options.h"
#include "data/sources/pairing.h"

namespace denoise::data {

/// Divides the concatenated slices of `stacks.inputs` into series, for
/// `options.adjacent_slice_count`. A series is a volume or a run of consecutively numbered images.
/// It also ends at a gap in DICOM positions, and at a change of the patient in
/// `options.patient_list_path`, whose rows may name `stacks.targets` instead.
///
/// Throws InputError if the order of the slices is not spatial: for repeated DICOM positions and,
/// with `options.check_pairs`, for dissimilar neighbors.
SliceAdjacency detect_series(const PairedStacks& stacks, const DataOptions& options);

/// Throws InputError if `adjacent_slice_count` is positive. `path` contains LoDoPaB-CT's sinograms.
void check_no_adjacent_sinograms(const std::filesystem::path& path, int adjacent_slice_count);

}  // namespace denoise::data
