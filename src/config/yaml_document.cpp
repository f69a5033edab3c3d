#include "config/yaml_document.h"

#include <algorithm>
#include <set>
#include <sstream>
#include <utility>

#include "core/error.h"

namespace denoise::config {
namespace {

/// YAML defines a lone CR as a line break, but yaml-cpp does not, and would parse such a file as
/// one comment. Text with NUL bytes is UTF-16 or UTF-32, which yaml-cpp decodes, and is unchanged.
std::string normalize_line_breaks(std::string text) {
  if (text.find('\0') != std::string::npos) return text;
  for (size_t index = 0; index < text.size(); ++index) {
    if (text[index] == '\r' && text[index + 1] != '\n') text[index] = '\n';
  }
  return text;
}

/// Returns the likely cause of a syntax error, which the parser reports at or after its line.
std::string diagnose_syntax_error(const std::string& text, int error_line_number) {
  if (std::ranges::all_of(text, [](char byte) { return byte == '\0'; })) {
    return "the file contains only zero bytes; restore it";
  }
  std::istringstream lines(text);
  std::string line;
  for (int line_number = 1; line_number <= error_line_number && std::getline(lines, line);
       ++line_number) {
    line = line.substr(0, line.find('#'));
    const auto has_substring = [&line](const char* substring) {
      return line.find(substring) != line.npos;
    };
    const size_t indent_length = line.find_first_not_of(" \t\r");
    const char* cause = nullptr;
    if (line.starts_with("```")) {
      cause = "is a Markdown code fence; remove it";
    } else if (indent_length != line.npos && line.find('\t') < indent_length) {
      cause = "is indented with a tab; use spaces";
    } else if (has_substring("\u00a0")) {
      cause = "contains a non-breaking space; use an ASCII space";
    } else if (line_number == error_line_number && has_substring("\"") && has_substring("\\")) {
      cause = "has a backslash within double quotes; write paths with `/`";
    }
    if (cause != nullptr) return fmt::format("line {} {}", line_number, cause);
  }
  return "check the brackets, quotes and indentation";
}

}  // namespace

YamlDocument::YamlDocument(const std::string& text, std::string source_name)
    : source_name_(std::move(source_name)) {
  const std::string normalized_text = normalize_line_breaks(text);
  try {
    for (const YAML::Node& document : YAML::LoadAll(normalized_text)) {
      if (document.IsNull()) continue;
      if (!root_.IsNull()) {
        throw InputError("{}: a second YAML document starts here, expected one; remove the `---`",
                         format_location(document));
      }
      root_ = document;
    }
  } catch (const YAML::Exception& error) {
    const int line_number = error.mark.line + 1;
    // c_str() truncates yaml-cpp's message at a quoted NUL byte.
    throw InputError("{}:{}: invalid YAML ({}); {}", source_name_, line_number, error.msg.c_str(),
                     diagnose_syntax_error(normalized_text, line_number));
  }
}

std::string YamlDocument::format_location(const YAML::Node& node) const {
  return fmt::format("{}:{}", source_name_, node.Mark().line + 1);
}

std::vector<YamlDocument::Entry> YamlDocument::list_entries(const YAML::Node& mapping,
                                                            const std::string& mapping_name) const {
  if (!mapping.IsMap() && !mapping.IsNull()) {
    throw InputError("{}: {} is {}, expected `key: value` pairs with a space after each colon",
                     format_location(mapping), mapping_name,
                     mapping.IsScalar() ? "a scalar" : "a list");
  }
  std::vector<Entry> entries;
  std::set<std::string> seen_names;
  for (const auto& pair : mapping) {
    entries.push_back({format_node(pair.first), pair.first, pair.second});
    if (seen_names.insert(entries.back().name).second) continue;
    throw InputError("{}: duplicate key `{}` in {}", format_location(pair.first),
                     entries.back().name, mapping_name);
  }
  return entries;
}

std::string format_node(const YAML::Node& node) {
  if (node.IsScalar() && node.Tag() == "tag:yaml.org,2002:binary") {  // a path that is not UTF-8
    const std::vector<unsigned char> bytes = YAML::DecodeBase64(node.Scalar());
    return {bytes.begin(), bytes.end()};
  }
  if (node.IsScalar()) return node.Scalar();
  if (node.IsNull()) return "null";
  return node.IsSequence() ? "a list" : "a mapping";
}

}  // namespace denoise::config
