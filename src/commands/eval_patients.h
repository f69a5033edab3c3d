#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "data/sources/lodopab_files.h"
#include "data/sources/pairing.h"

namespace denoise::commands {

struct EvalPatient {
  std::string name;
  std::vector<size_t> score_indices;  // of its slices, in `slice_indices`
};

/// Groups `slice_indices`, which index the concatenated inputs, by the patients of `list_path`, or
/// by data::identify_patients if that is empty. Returns no patients if they are unknown. Throws
/// InputError for an invalid list.
std::vector<EvalPatient> group_image_patients(const data::PairedStacks& stacks,
                                              const std::filesystem::path& list_path,
                                              std::span<const int64_t> slice_indices);

/// Like group_image_patients, for the `slice_count` slices of a LoDoPaB-CT split. The scores do not
/// require its patient list, so an invalid one is only logged.
std::vector<EvalPatient> group_lodopab_patients(const data::LodopabDirectory& directory,
                                                const std::string& split_name, int64_t slice_count,
                                                std::span<const int64_t> slice_indices);

}  // namespace denoise::commands
