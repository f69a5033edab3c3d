#include <spdlog/fmt/fmt.h>

#include "commands.h"
#include "config/reference.h"
#include "config/schema.h"
#include "config/yaml_writer.h"

namespace denoise::app {

void run_settings(CommandLine& command_line) {
  bool print_schema = false;
  command_line.add_option("--schema", &print_schema,
                          "Print the JSON Schema of config files, for editors");
  const config::Settings settings =
      command_line.parse_settings(CommandLine::ConfigArgument::kOptional);
  if (print_schema) {
    fmt::print("{}", config::format_json_schema());
  } else if (command_line.get_config_path().empty() && command_line.get_overrides().empty()) {
    fmt::print("{}", config::format_reference());
  } else {
    fmt::print("{}", config::to_yaml(settings));
  }
}

}  // namespace denoise::app
