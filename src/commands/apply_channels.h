#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "commands/model_context.h"
#include "inference/model_input.h"

// The parts of `apply` for networks with several channels or adjacent slices.
namespace denoise::commands {

/// Sets the output channel count of each input's stack and, if the model reads adjacent slices, its
/// neighbors. `input_path` is the IN argument. Throws InputError if a format cannot store the
/// output or the order of the slices is not spatial.
void configure_channels(const ModelContext& context, const std::filesystem::path& input_path,
                        std::span<inference::ModelInput> inputs);

/// Returns the part of the provenance of each input that identifies its neighbors, which may be in
/// other files; empty without adjacent slices. `content_hashes` has one element per input.
std::vector<std::string> describe_neighbors(std::span<const inference::ModelInput> inputs,
                                            std::span<const std::string> content_hashes);

/// Returns one input per file of a DICOM series, or else a copy of `input`.
std::vector<inference::ModelInput> split_input_by_file(const inference::ModelInput& input);

}  // namespace denoise::commands
