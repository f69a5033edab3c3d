#include "commands/explain.h"

#include <unistd.h>

#include <array>
#include <iostream>

#include "commands.h"
#include "core/bytes.h"
#include "core/error.h"

namespace denoise::app {
namespace {

constexpr Bytes kMaxMessageBytes = 64 * kMiB;

std::string read_message_from_stdin() {
  if (::isatty(STDIN_FILENO) != 0) std::cerr << "Paste the message, then press Enter and Ctrl-D.\n";
  std::string text;
  std::array<char, 65536> buffer{};
  while (std::cin.read(buffer.data(), buffer.size()).gcount() > 0) {
    text.append(buffer.data(), std::cin.gcount());
    if (std::ssize(text) > kMaxMessageBytes) {
      throw InputError("stdin is longer than {}; pass only the last lines, as with `tail -n 100`",
                       format_bytes(kMaxMessageBytes));
    }
  }
  return text;
}

}  // namespace

void run_explain(CommandLine& command_line) {
  std::string message = "-";
  command_line.add_option("MESSAGE", &message,
                          "PyTorch's error message, quoted; read from stdin if omitted or -");
  const config::Settings settings =
      command_line.parse_settings(CommandLine::ConfigArgument::kOptional);
  const bool has_settings =
      !command_line.get_config_path().empty() || !command_line.get_overrides().empty();

  if (message == "-") message = read_message_from_stdin();
  fmt::print("{}", commands::explain_oom_message(
                       message, has_settings ? std::optional(settings) : std::nullopt));
}

}  // namespace denoise::app
