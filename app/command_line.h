#pragma once

#include <cstdint>
#include <exception>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "config/settings.h"

namespace denoise::app {

/// Thrown by CommandLine::parse after it has printed the `--help` text.
struct HelpRequested : std::exception {};

/// The argument parser of one command. A command adds its options, then calls parse() or
/// parse_settings() once. This class confines CLI11, which is slow to compile, to one source file.
class CommandLine {
 public:
  /// The destination of a parsed value; it must outlive the call to parse(). A bool is a flag, and
  /// a list of integers is comma-separated.
  using Destination =
      std::variant<bool*, int*, double*, std::string*, std::filesystem::path*, std::optional<int>*,
                   std::vector<int>*, std::vector<std::string>*>;

  enum class ConfigArgument : uint8_t { kRequired, kOptional };

  CommandLine(const std::string& program_name, const std::string& summary, std::string footer,
              std::vector<std::string> arguments);
  ~CommandLine();
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;

  /// `name` is a flag such as "--steps", or a positional argument such as "IN".
  void add_option(const std::string& name, Destination destination, const std::string& help_text);
  void add_required_option(const std::string& name, Destination destination,
                           const std::string& help_text);

  /// Adds `--set`, for a command with a built-in config.
  void add_override_option();

  /// Stores each parsed value in its destination. Throws InputError for invalid arguments, and
  /// HelpRequested for `--help`.
  void parse();

  /// Adds `--config` and `--set`, calls parse(), and loads the resulting settings.
  config::Settings parse_settings(ConfigArgument config_argument = ConfigArgument::kRequired);

  /// The values of `--config` and `--set`, after parsing.
  [[nodiscard]] const std::filesystem::path& get_config_path() const { return config_path_; }
  [[nodiscard]] const std::vector<std::string>& get_overrides() const { return overrides_; }

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
  std::string footer_;
  std::vector<std::string> arguments_;
  std::filesystem::path config_path_;
  std::vector<std::string> overrides_;
};

}  // namespace denoise::app
