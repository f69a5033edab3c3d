#pragma once

#include "command_line.h"
#include "commands/model_context.h"

namespace denoise::app {

/// Adds `--checkpoint`, `--allow-domain-shift`, `--config` and `--set`, and parses all arguments.
inline commands::ModelArguments parse_model_arguments(CommandLine& command_line) {
  commands::ModelArguments arguments;
  command_line.add_option("--checkpoint", &arguments.checkpoint_path,
                          "Checkpoint directory, or run directory to use its best checkpoint; "
                          "alternatively, --config with model.weights");
  command_line.add_option(
      "--allow-domain-shift", &arguments.allow_domain_shift,
      "Accept input outside the model's training domain, and record that in the output");
  command_line.parse_settings(CommandLine::ConfigArgument::kOptional);
  arguments.config_path = command_line.get_config_path();
  arguments.overrides = command_line.get_overrides();
  return arguments;
}

}  // namespace denoise::app
