#include "commands/simulate.h"

#include "commands.h"

namespace denoise::app {

void run_simulate(CommandLine& command_line) {
  commands::SimulateOptions options;
  command_line.add_required_option("IN", &options.input_path,
                                   "CT DICOM series or ground-truth images");
  command_line.add_required_option("OUT", &options.output_directory,
                                   "Output directory for the data set");
  command_line.add_option("--photons", &options.photon_count,
                          "Incident photons per detector bin; LoDoPaB-CT uses 4096");
  command_line.add_option("--part", &options.split_name,
                          "Split for slices whose directory names do not specify a split");
  const config::Settings settings =
      command_line.parse_settings(CommandLine::ConfigArgument::kOptional);
  commands::run_simulate(options, settings);
}

}  // namespace denoise::app
