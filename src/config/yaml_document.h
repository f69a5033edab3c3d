#pragma once

#include <yaml-cpp/yaml.h>

#include <string>
#include <vector>

#include "graph/graph.h"

// Internal to the config library, which links yaml-cpp privately.
namespace denoise::config {

/// Parsed YAML with the name of its source, for error messages.
class YamlDocument {
 public:
  struct Entry {
    std::string name;
    YAML::Node key;
    YAML::Node value;
  };

  /// `source_name` is a file name or a command-line option. Throws InputError for invalid syntax.
  YamlDocument(const std::string& text, std::string source_name);

  [[nodiscard]] const YAML::Node& get_root() const { return root_; }

  /// Returns, for example, "lodopab.yaml:12".
  [[nodiscard]] std::string format_location(const YAML::Node& node) const;

  /// Returns the entries of `mapping` in order; null has none. Throws InputError, which names
  /// `mapping_name`, for any other node type and for a duplicate key.
  [[nodiscard]] std::vector<Entry> list_entries(const YAML::Node& mapping,
                                                const std::string& mapping_name) const;

 private:
  std::string source_name_;
  YAML::Node root_;
};

/// Returns the text of a scalar, "null", "a list" or "a mapping".
std::string format_node(const YAML::Node& node);

/// Builds a graph from `layer_list`, a node of `document`. Defined in layers.cpp.
graph::Graph read_layers(const YamlDocument& document, const YAML::Node& layer_list,
                         int input_channel_count = 1);

}  // namespace denoise::config
