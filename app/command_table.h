#pragma once

#include <string>
#include <variant>

#include "commands.h"

namespace denoise::app {

struct Command {
  using SingleProcessFunction = void (*)(CommandLine&);
  using DistributedFunction = void (*)(CommandLine&, distributed::MpiCommunicator*);

  const char* name;
  std::variant<SingleProcessFunction, DistributedFunction> function;
  const char* summary;
  const char* example_arguments;
};

/// Returns `train`, which runs if the arguments contain no command name.
const Command& get_default_command();

/// Returns the command called `name`. Throws InputError, with a suggestion, if `name` is unknown.
const Command& find_command(const std::string& name);

/// The text that follows the options in `--help`.
std::string format_help_footer(const Command& command, bool include_command_list);

}  // namespace denoise::app
