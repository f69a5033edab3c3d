#pragma once

#include <vector>

#include "commands/apply.h"
#include "commands/output_file.h"
#include "inference/model_input.h"

namespace denoise::commands {

/// One input file of `apply`, and its output.
struct ApplyJob {
  inference::ModelInput input;
  OutputFile output;
};

/// Opens and checks the inputs, derives the output paths, and acquires `options.output_path` as
/// output_file.h describes. The jobs own the lock. Throws InputError.
std::vector<ApplyJob> create_apply_jobs(const ModelContext& context, const ApplyOptions& options);

}  // namespace denoise::commands
