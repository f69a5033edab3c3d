#include "commands/demo.h"

#include "commands.h"
#include "stop_signals.h"

namespace denoise::app {

void run_demo(CommandLine& command_line) {
  std::filesystem::path output_directory = "runs/demo";
  command_line.add_option("--output", &output_directory,
                          "Output directory for the phantoms, the run and demo.png");
  command_line.add_override_option();
  command_line.parse();
  StopSignals stop_signals;
  commands::run_demo(output_directory, command_line.get_overrides(), stop_signals);
}

}  // namespace denoise::app
