#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/hasher.h"
#include "data/options.h"
#include "io/format.h"

namespace denoise::commands {

/// The ground-truth images of one split. Each slice is at least 362 x 362 pixels.
struct SimulationInput {
  std::vector<io::Stack> stacks;
  std::vector<std::shared_ptr<const io::SliceReader>> normalized_readers;  // one per stack
  std::vector<int64_t> patient_ids;  // one per slice; empty if the patients are unknown
  Hasher content_hasher;
  Hasher legacy_hasher;  // of file names, sizes and modification times, as in version 0.2.0
};

/// Keyed by split name.
using SimulationInputs = std::map<std::string, SimulationInput>;

/// Opens a LoDoPaB-CT directory, or any other collection of images, whose stacks are assigned to
/// splits by infer_split_name(). Throws InputError for sinograms and for images that are too small.
SimulationInputs open_simulation_inputs(const std::filesystem::path& input_path,
                                        const std::string& requested_split_name,
                                        const data::ValueRange& value_range);

}  // namespace denoise::commands
