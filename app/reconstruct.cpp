#include "commands/reconstruct.h"

#include "commands.h"

namespace denoise::app {

void run_reconstruct(CommandLine& command_line) {
  std::filesystem::path input_path;
  std::filesystem::path output_path;
  command_line.add_required_option("IN", &input_path,
                                   "Sinogram file, or directory of observation shards");
  command_line.add_required_option("OUT", &output_path,
                                   "Output HDF5 file, or output directory if IN is a directory");
  const config::Settings settings =
      command_line.parse_settings(CommandLine::ConfigArgument::kOptional);
  commands::run_reconstruct(input_path, output_path, settings);
}

}  // namespace denoise::app
