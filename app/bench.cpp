#include "commands/bench.h"

#include <spdlog/fmt/fmt.h>

#include <nlohmann/json.hpp>

#include "commands.h"

namespace denoise::app {

void run_bench(CommandLine& command_line) {
  commands::BenchOptions options;
  bool print_json = false;
  command_line.add_option("--steps", &options.step_count,
                          "Number of timed steps (default: at least 3 steps and 3 seconds)");
  command_line.add_option("--warm-up", &options.warmup_step_count,
                          "Number of warmup steps (default: 1 on a CPU, 3 on a GPU)");
  command_line.add_option("--infer", &options.is_inference, "Time inference instead of training");
  command_line.add_option("--json", &print_json, "Print JSON");
  const config::Settings settings = command_line.parse_settings();
  const commands::BenchResult result = commands::run_bench(settings, options);
  if (print_json) {
    const nlohmann::json result_json{{"device", result.device_name},
                                     {"seconds_per_slice", result.seconds_per_slice},
                                     {"peak_bytes", result.peak_bytes},
                                     {"planned_peak_bytes", result.planned_peak_bytes},
                                     {"gradient_norm", result.gradient_norm}};
    fmt::print("{}\n", result_json.dump());
  } else {
    fmt::print("{:.4g} s per slice on {}; peak {} ({} planned)\n", result.seconds_per_slice,
               result.device_name, format_bytes(result.peak_bytes),
               format_bytes(result.planned_peak_bytes));
  }
}

}  // namespace denoise::app
