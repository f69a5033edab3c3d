#include "commands/bench_data.h"

#include <spdlog/fmt/fmt.h>

#include "commands.h"

namespace denoise::app {

void run_bench_data(CommandLine& command_line) {
  std::filesystem::path data_directory;
  bool print_json = false;
  command_line.add_required_option("DIR", &data_directory, "A directory in LoDoPaB-CT's layout");
  command_line.add_option("--json", &print_json, "Print JSON");
  command_line.parse();
  const commands::DataTimings timings = commands::benchmark_data_pipeline(data_directory);
  if (print_json) {
    fmt::print("{{\"fbp\": {}, \"read\": {}, \"metrics\": {}, \"project\": {}, \"noise\": {}}}\n",
               timings.fbp_seconds, timings.read_seconds, timings.metrics_seconds,
               timings.projection_seconds, timings.noise_seconds);
  } else {
    fmt::print(
        "Seconds per slice, on one thread\n"
        "fbp      {:.6f}\nread     {:.6f}\nmetrics  {:.6f}\nproject  {:.6f}\nnoise    {:.6f}\n",
        timings.fbp_seconds, timings.read_seconds, timings.metrics_seconds,
        timings.projection_seconds, timings.noise_seconds);
  }
}

}  // namespace denoise::app
