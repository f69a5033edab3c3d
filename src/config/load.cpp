#include "config/load.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "config/embedded_configs.h"
#include "config/keys.h"
#include "config/network.h"
#include "config/text.h"
#include "config/yaml_document.h"
#include "core/error.h"
#include "platform/files.h"

namespace denoise::config {
namespace {

namespace fs = std::filesystem;

using EntriesByKey = std::map<std::string, YamlDocument::Entry>;

bool is_section(const std::string& name) { return !list_section_members(name + ".").empty(); }

std::string suggest_key(const std::string& unknown_name) {
  const std::string last_component = unknown_name.substr(unknown_name.rfind('.') + 1);
  std::vector<std::string> suffix_matches;
  for (const Key& key : get_keys()) {
    if (("." + key.name).ends_with("." + last_component)) {
      suffix_matches.push_back("`" + key.name + "`");
    }
  }
  if (!suffix_matches.empty()) return "did you mean " + join_alternatives(suffix_matches) + "?";
  std::string section_name = unknown_name;
  while (section_name.find('.') != std::string::npos) {
    const std::string child_name = section_name;
    section_name.resize(section_name.rfind('.'));
    if (is_section(section_name))
      return format_suggestion(child_name, list_section_members(section_name + "."));
  }
  return format_suggestion(section_name, list_section_members(""));
}

const Key& get_key(const std::string& name, std::string_view location) {
  if (const Key* key = find_key(name)) return *key;
  throw InputError("{}: unknown key `{}`; {}", location, name, suggest_key(name));
}

[[noreturn]] void throw_invalid_value(const Key& key, const std::string& text,
                                      const std::string& location) {
  throw InputError("{}: `{}` is `{}`, expected {}", location, key.name, text,
                   to_string(key.domain));
}

/// Rejects typographic quotes and Windows paths, which would otherwise parse as relative paths.
void check_path_syntax(const Key& key, const std::string& text, const std::string& location) {
  if (key.domain.type != ValueDomain::Type::kPath) return;
  const auto has_prefix = [&text](const char* prefix) { return text.starts_with(prefix); };
  if (std::ranges::any_of(std::array{"\u201c", "\u201d", "\u201e", "\u2018", "\u2019"},
                          has_prefix)) {
    throw InputError("{}: `{}` is {}, in typographic quotes; expected ASCII quotes or none",
                     location, key.name, text);
  }
  // Within double quotes, YAML converts a backslash and the next letter to a control character.
  const bool has_drive_letter =
      text.size() > 2 && text[0] >= 'A' && text[0] <= 'Z' && text[1] == ':' &&
      (text[2] == '\\' || text[2] == '/' || (text[2] > 0 && text[2] < ' '));
  if (has_drive_letter || has_prefix("\\\\")) {
    throw InputError(
        "{}: `{}` is a Windows path, expected a Linux path; under WSL, C:\\data is /mnt/c/data",
        location, key.name);
  }
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by the nesting depth of the declared sections
void flatten_mapping(const YamlDocument& document, const YAML::Node& mapping,
                     const std::string& prefix, EntriesByKey& entries) {
  const std::string mapping_name =
      prefix.empty() ? "the config" : "`" + prefix.substr(0, prefix.size() - 1) + "`";
  for (const YamlDocument::Entry& entry : document.list_entries(mapping, mapping_name)) {
    const std::string name = prefix + entry.name;
    const std::string location = document.format_location(entry.key);
    if (is_section(name)) {
      flatten_mapping(document, entry.value, name + ".", entries);
    } else if (!entries.emplace(get_key(name, location).name, entry).second) {
      throw InputError("{}: duplicate key `{}`", location, name);
    }
  }
}

/// `prefix` is the section that the document's root represents; it is empty or ends in ".".
void apply_document(Settings& settings, const YamlDocument& document, const std::string& prefix,
                    const fs::path& base_directory) {
  EntriesByKey entries;
  flatten_mapping(document, document.get_root(), prefix, entries);
  if (const auto layers = entries.find("model.layers");
      layers != entries.end() && !layers->second.value.IsNull()) {
    settings.build_custom_network = [document,
                                     layer_list = layers->second.value](int input_channel_count) {
      return read_layers(document, layer_list, input_channel_count);
    };
    entries.erase(layers);
    entries.erase("model.name");
  }
  for (const auto& [name, entry] : entries) {
    const Key& key = *find_key(name);
    const bool has_weights = key.domain.type == ValueDomain::Type::kWeights && entry.value.IsMap();
    const std::string text = has_weights ? YAML::Dump(entry.value) : format_node(entry.value);
    const std::string location = document.format_location(entry.key);
    const bool is_scalar = entry.value.IsScalar() || entry.value.IsNull();
    check_path_syntax(key, text, location);
    if ((!is_scalar && !has_weights) || !key.set_value(settings, text, base_directory)) {
      throw_invalid_value(key, text, location);
    }
  }
}

void apply_builtin_config(Settings& settings, const std::string& requested_name) {
  std::vector<std::string> builtin_names;
  for (const auto& [name, text] : get_embedded_configs()) {
    if (requested_name == name || requested_name + ".yaml" == name) {
      apply_document(settings, YamlDocument(std::string(text), std::string(name)), "", "");
      return;
    }
    if (!fs::path(name).has_parent_path()) builtin_names.emplace_back(name);
  }
  throw InputError("config file {} does not exist; check the path, or use the built-in {}",
                   requested_name, join_alternatives(builtin_names));
}

void apply_config_file(Settings& settings, const fs::path& config_path) {
  // A pipe, such as a shell's <(...), has no size and no base directory.
  const bool is_pipe = fs::is_fifo(config_path);
  if (!is_pipe && !fs::is_regular_file(config_path)) {
    apply_builtin_config(settings, config_path);
    return;
  }
  if (!is_pipe && std::cmp_greater(fs::file_size(config_path), kMaxConfigBytes)) {
    throw InputError("{}: file size is {} bytes, expected at most {} for a config",
                     config_path.string(), fs::file_size(config_path), kMaxConfigBytes);
  }
  apply_document(settings, YamlDocument(platform::read_file(config_path), config_path), "",
                 is_pipe ? "" : config_path.parent_path());
}

std::string trim_whitespace(const std::string& text) {
  const size_t first_index = text.find_first_not_of(" \t\r");
  if (first_index == std::string::npos) return {};
  return text.substr(first_index, text.find_last_not_of(" \t\r") + 1 - first_index);
}

void assign_value(Settings& settings, const std::string& assignment) {
  const size_t separator_index = assignment.find('=');
  if (separator_index == std::string::npos) {
    throw InputError("--set {}: expected KEY=VALUE, such as train.epochs=10", assignment);
  }
  const std::string name = trim_whitespace(assignment.substr(0, separator_index));
  // The value of a key is not parsed as YAML, so a path may contain `#` or `:`.
  const std::string text = trim_whitespace(assignment.substr(separator_index + 1));
  if (is_section(name)) {
    apply_document(settings, YamlDocument(text, "--set " + name), name + ".", "");
    return;
  }
  const Key& key = get_key(name, "--set");
  check_path_syntax(key, text, "--set");
  if (!key.set_value(settings, text, "")) throw_invalid_value(key, text, "--set");
}

}  // namespace

Settings load_settings(const fs::path& config_path, const std::vector<std::string>& overrides) {
  Settings settings;
  assign_value(settings, "data.cache=auto");
  if (!config_path.empty()) {
    settings.output_directory.replace_filename(config_path.stem());
    apply_config_file(settings, config_path);
  }
  settings.output_directory = fs::absolute(settings.output_directory);
  apply_overrides(settings, overrides);
  return settings;
}

Settings load_builtin_settings(const std::string& name) {
  Settings settings = load_settings({});
  apply_builtin_config(settings, name);
  resolve_network(settings);
  return settings;
}

void apply_overrides(Settings& settings, const std::vector<std::string>& assignments) {
  for (const std::string& assignment : assignments) assign_value(settings, assignment);
  resolve_network(settings);
}

void apply_override(Settings& settings, const std::string& assignment) {
  apply_overrides(settings, {assignment});
}

}  // namespace denoise::config
