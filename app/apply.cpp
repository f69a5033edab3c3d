#include "commands/apply.h"

#include "commands.h"
#include "model_arguments.h"

namespace denoise::app {

void run_apply(CommandLine& command_line) {
  commands::ApplyOptions options;
  command_line.add_required_option("IN", &options.input_path,
                                   "File or directory of sinograms, images or DICOM series");
  command_line.add_required_option("OUT", &options.output_path,
                                   "File or directory for the denoised images");
  command_line.add_option(
      "--part", &options.split_name,
      "Select the observations of one LoDoPaB-CT split: challenge, test, validation or train");
  const commands::ModelContext context(parse_model_arguments(command_line));
  commands::run_apply(context, options);
}

}  // namespace denoise::app
