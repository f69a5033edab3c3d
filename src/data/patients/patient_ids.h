#pragma once

#include <string>
#include <vector>

#include "io/format.h"

namespace denoise::data {

/// One patient identifier for each of a collection's stacks, or none if patients are unknown.
/// These are the Patient IDs if at least two differ. Otherwise they are the first directory level
/// that differs, ignoring words for a split, dose or slice thickness; otherwise the common ID.
std::vector<std::string> identify_patients(const std::vector<io::Stack>& stacks);

/// The name to display for the `identifier` of `stack`: its Patient ID, or the directory's name.
std::string format_patient(const std::string& identifier, const io::Stack& stack);

}  // namespace denoise::data
