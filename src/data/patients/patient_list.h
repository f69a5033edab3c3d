#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "data/sources/pairing.h"

namespace denoise::data {

/// Returns the patient ID of each row of a list; see `read_patient_table`. Throws InputError.
std::vector<int64_t> read_patient_list(const std::filesystem::path& list_path);

/// Returns the patient ID of each slice of `stacks`, from a list that names the files, or that has
/// a row for each slice or file in order. Throws InputError.
std::vector<int64_t> read_slice_patients(const std::filesystem::path& list_path,
                                         const PairedStacks& stacks);

/// Repeats each element of `stack_patient_ids` once per slice of the corresponding stack.
std::vector<int64_t> expand_to_slices(const std::vector<int64_t>& stack_patient_ids,
                                      const std::vector<io::Stack>& stacks);

}  // namespace denoise::data
