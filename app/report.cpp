#include "commands/report.h"

#include <spdlog/fmt/fmt.h>

#include "commands.h"

namespace denoise::app {

void run_report(CommandLine& command_line) {
  std::vector<std::string> run_directories;
  std::filesystem::path output_path;
  command_line.add_required_option("RUN", &run_directories, "Run or sweep directories");
  command_line.add_option("--output", &output_path,
                          "Output file; the default is RUN/report.html for one directory, and "
                          "comparison.html for several");
  command_line.parse();

  const std::filesystem::path report_path =
      commands::write_report({run_directories.begin(), run_directories.end()}, output_path);
  fmt::print("{}\n", report_path.string());
}

}  // namespace denoise::app
