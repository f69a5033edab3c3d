#pragma once

#include <filesystem>
#include <string>

#include "commands/model_context.h"

namespace denoise::commands {

struct ApplyOptions {
  std::filesystem::path input_path;
  std::filesystem::path output_path;
  std::string split_name;  // of a LoDoPaB-CT directory; empty selects all files of `input_path`
};

/// Denoises a file into a file of the same format, or a directory into a directory with the same
/// structure. Sinograms are reconstructed first. Skips outputs that an earlier call has completed.
/// Throws InputError instead of overwriting, or adding to, any other output.
void run_apply(const ModelContext& context, const ApplyOptions& options);

}  // namespace denoise::commands
