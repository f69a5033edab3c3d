#include "config/yaml_writer.h"

#include <spdlog/fmt/fmt.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <ranges>

#include "config/keys.h"
#include "config/layers.h"
#include "config/load.h"
#include "config/reference.h"
#include "core/utf8.h"

namespace denoise::config {
namespace {

std::string format_yaml_scalar(const Value& value) {
  std::string text = format_value(value);
  if (std::holds_alternative<double>(value) && text.find('.') == std::string::npos) {
    // A YAML 1.1 parser, such as PyYAML, reads 1e-08 as a string and 1.0e-08 as a number.
    text.insert(std::min(text.find('e'), text.size()), ".0");
  }
  if (!std::holds_alternative<std::string>(value)) return text;
  YAML::Emitter emitter;  // adds quotes where necessary
  if (is_utf8(text)) {
    emitter << text;
  } else {
    emitter << YAML::Binary(reinterpret_cast<const unsigned char*>(text.data()), text.size());
  }
  return emitter.c_str();
}

/// If `defaults` is not null, adds descriptions and comments out the keys at their default value.
// NOLINTNEXTLINE(misc-no-recursion): bounded by the nesting depth of the declared sections
std::string format_section(const Settings& settings, const std::string& prefix,
                           const Settings* defaults) {
  const std::string indent(2 * std::ranges::count(prefix, '.'), ' ');
  std::string yaml;
  for (const std::string& name : list_section_members(prefix)) {
    const std::string relative_name = name.substr(prefix.size());
    const std::string label = indent + relative_name + ":";
    const Key* key = find_key(name);
    if (defaults != nullptr && prefix.empty()) yaml += "\n";
    if (key == nullptr) {
      yaml += label + "\n" + format_section(settings, name + ".", defaults);
    } else if (key->domain.type != ValueDomain::Type::kLayers) {
      if (defaults != nullptr) {
        yaml += fmt::format("{0}## {1}\n{0}## Values: {2}.\n", indent, key->description,
                            to_string(key->domain));
      }
      if (defaults != nullptr && key->get_value(*defaults) == key->get_value(settings)) {
        yaml += fmt::format("{}# {}: {}\n", indent, relative_name,
                            format_yaml_scalar(get_default_value(*key)));
      } else if (key->domain.type == ValueDomain::Type::kWeights) {
        yaml += label + " " + format_value(key->get_value(settings)) + "\n";  // a YAML mapping
      } else {
        yaml += label + " " + format_yaml_scalar(key->get_value(settings)) + "\n";
      }
    } else if (settings.model.name == kCustomNetwork) {
      yaml += label + "\n";
      const std::string lines = format_layers(settings.model.graph);
      for (const auto line : std::views::split(lines, '\n')) {
        yaml += fmt::format("{}  {}\n", indent, std::string_view(line.begin(), line.end()));
      }
    }
  }
  return yaml;
}

}  // namespace

std::string to_yaml(const Settings& settings) { return format_section(settings, "", nullptr); }

std::string to_commented_yaml(const Settings& settings) {
  Settings defaults = load_settings({});
  defaults.output_directory.clear();  // always written, as its default depends on the file name
  return format_section(settings, "", &defaults);
}

}  // namespace denoise::config
