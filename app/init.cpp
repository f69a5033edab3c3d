#include "commands/init.h"

#include "commands.h"

namespace denoise::app {

void run_init(CommandLine& command_line) {
  commands::InitOptions options;
  command_line.add_required_option("DATA", &options.data_path,
                                   "A LoDoPaB-CT directory, or noisy images");
  command_line.add_option("TARGETS", &options.targets_path,
                          "The clean images that are paired with DATA");
  command_line.add_option("--output", &options.config_path,
                          "The config to write (default: denoise.yaml)");
  command_line.add_override_option();
  command_line.parse();
  options.overrides = command_line.get_overrides();
  commands::write_initial_config(options);
}

}  // namespace denoise::app
