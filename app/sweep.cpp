#include "commands/sweep.h"

#include <spdlog/fmt/fmt.h>

#include "commands.h"
#include "stop_signals.h"

namespace denoise::app {

void run_sweep(CommandLine& command_line) {
  commands::SweepOptions options;
  bool print_json = false;
  command_line.add_required_option("--batch-sizes", &options.batch_sizes,
                                   "Comma-separated batch sizes, such as 4,16,64");
  command_line.add_option("--steps", &options.step_count, "Number of timed steps per batch size");
  command_line.add_option("--epochs", &options.epoch_count,
                          "Also train for this number of epochs, and report the validation PSNR");
  command_line.add_option("--json", &print_json, "Print JSON instead of a table");
  const config::Settings settings = command_line.parse_settings();

  StopSignals stop_signals;
  const auto rows = commands::run_sweep(settings, options, stop_signals);
  fmt::print("{}", print_json ? report::format_sweep_json(rows) : report::format_sweep_table(rows));
}

}  // namespace denoise::app
