#include "commands/eval.h"

#include "commands.h"
#include "model_arguments.h"

namespace denoise::app {

void run_eval(CommandLine& command_line) {
  commands::EvalOptions options;
  command_line.add_option("--data", &options.data_directory,
                          "LoDoPaB-CT directory (default: the data in the model's settings)");
  command_line.add_option("--part", &options.split_name,
                          "Split: test, validation or train (default: the first available)");
  command_line.add_option("--window", &options.window,
                          "Also compute PSNR and SSIM in this HU window, as in --window=-160..240");
  command_line.add_option("--baseline", &options.baseline_path,
                          "Checkpoint, run directory or config of a model to compare with");
  command_line.add_option("--output", &options.output_directory,
                          "Directory for the scores, the HTML page and example images");
  command_line.add_option("--json", &options.print_json, "Print JSON");
  const commands::ModelContext context(parse_model_arguments(command_line));
  commands::run_eval(context, options);
}

}  // namespace denoise::app
