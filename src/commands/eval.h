#pragma once

#include <filesystem>
#include <string>

#include "commands/model_context.h"

namespace denoise::commands {

struct EvalOptions {
  std::filesystem::path data_directory;    // empty: the data in the model's settings
  std::string split_name;                  // empty: see open_eval_set
  std::filesystem::path output_directory;  // empty: eval/MODEL-SPLIT
  std::string window;                      // LOW..HIGH; empty for no window metrics
  std::filesystem::path baseline_path;     // empty for no comparison
  bool print_json = false;
};

/// Scores the model's inputs and outputs against the targets, or measures their noise if there are
/// none, and prints the means. Saves the scores, an HTML page and example images.
void run_eval(const ModelContext& context, const EvalOptions& options);

}  // namespace denoise::commands
