#include "command_line.h"

#include <CLI/CLI.hpp>
#include <type_traits>
#include <utility>

#include "config/load.h"
#include "core/error.h"

namespace denoise::app {

struct CommandLine::Parser {
  CLI::App app;

  CLI::Option* add_option(const std::string& name, Destination destination,
                          const std::string& help_text) {
    return std::visit(
        [&]<typename Value>(Value* value_pointer) {
          if constexpr (std::is_same_v<Value, bool>) {
            return app.add_flag(name, *value_pointer, help_text);
          } else if constexpr (std::is_same_v<Value, std::vector<int>>) {
            return app.add_option(name, *value_pointer, help_text)->delimiter(',');
          } else if constexpr (std::is_same_v<Value, std::filesystem::path>) {
            const auto store_path = [value_pointer](const std::string& text) {
              *value_pointer = text;
            };
            return app.add_option_function<std::string>(name, store_path, help_text)
                ->type_name("PATH");
          } else {
            return app.add_option(name, *value_pointer, help_text);
          }
        },
        destination);
  }
};

CommandLine::CommandLine(const std::string& program_name, const std::string& summary,
                         std::string footer, std::vector<std::string> arguments)
    : parser_(std::make_unique<Parser>()),
      footer_(std::move(footer)),
      arguments_(std::move(arguments)) {
  parser_->app.name(program_name)->description(summary);
}

CommandLine::~CommandLine() = default;

void CommandLine::add_option(const std::string& name, Destination destination,
                             const std::string& help_text) {
  parser_->add_option(name, destination, help_text);
}

void CommandLine::add_required_option(const std::string& name, Destination destination,
                                      const std::string& help_text) {
  parser_->add_option(name, destination, help_text)->required();
}

void CommandLine::add_override_option() {
  parser_->app.add_option("--set", overrides_, "Override a setting; may be repeated")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
}

void CommandLine::parse() {
  CLI::App& app = parser_->app;
  try {
    app.parse(std::vector<std::string>(arguments_.rbegin(), arguments_.rend()));
  } catch (const CLI::CallForHelp&) {
    // CLI11 reflows its footer, which would break the example commands.
    fmt::print("{}\n{}", app.help(), footer_);
    throw HelpRequested();
  } catch (const CLI::ParseError& error) {
    throw InputError("{}; see `{} --help`", error.what(), app.get_name());
  }
}

config::Settings CommandLine::parse_settings(ConfigArgument config_argument) {
  parser_->add_option("--config", &config_path_, "YAML file, or the name of a built-in config")
      ->required(config_argument == ConfigArgument::kRequired);
  add_override_option();
  parse();
  return config::load_settings(config_path_, overrides_);
}

}  // namespace denoise::app
