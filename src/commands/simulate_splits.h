#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "io/format.h"

// Assigns the input stacks of `simulate` to splits and patients. All functions are thread-safe.
namespace denoise::commands {

inline constexpr std::array kSimulatedSplitNames{"train", "validation", "test"};

/// Returns SPLIT if the file name starts with `ground_truth_SPLIT_`, ignoring case.
std::optional<std::string> parse_ground_truth_split(const std::filesystem::path& path);

/// Returns the split of the stack at `relative_path` below `input_path`. In order of precedence, it
/// is determined by a `ground_truth_SPLIT_NNN` file name, the directories of `relative_path`,
/// `requested_split_name` (may be empty), the file name, and the name of `input_path`. The default
/// is "train". Throws InputError if the only matching name refers to several splits.
std::string infer_split_name(const std::filesystem::path& input_path,
                             const std::filesystem::path& relative_path, bool is_directory,
                             const std::string& requested_split_name);

/// Returns a patient ID per stack, numbered in order of first occurrence, or an empty vector if the
/// patients are unknown. `split_names` has one element per stack. Throws InputError if a DICOM
/// patient occurs in two splits.
std::vector<int64_t> assign_patient_ids(const std::vector<io::Stack>& stacks,
                                        const std::vector<std::string>& split_names);

}  // namespace denoise::commands
