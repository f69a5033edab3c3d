#pragma once

#include <vector>

#include "data/options.h"
#include "io/collection.h"

namespace denoise::data {

/// Stacks in stored values. Elements with the same index have equal slice counts and extents.
struct PairedStacks {
  std::vector<io::Stack> inputs;
  std::vector<io::Stack> targets;
};

/// Pairs files by name, and DICOM series also by patient and position. Throws InputError unless
/// each stack has a counterpart with as many slices, of the same size and at the same positions.
PairedStacks pair_stacks(const io::Collection& inputs, const io::Collection& targets,
                         SelectionVersion selection_version);

}  // namespace denoise::data
