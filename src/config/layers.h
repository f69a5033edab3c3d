#pragma once

#include <map>
#include <string>
#include <vector>

#include "config/keys.h"
#include "graph/graph.h"

// Networks as YAML lists of layers, the syntax of `model.layers`.
namespace denoise::config {

/// The `model.name` of a network that `model.layers` defines.
inline constexpr const char* kCustomNetwork = "custom";

/// The keyword in a ValueDomain that stands for a list of four integers.
inline constexpr const char* kMarginsPlaceholder = "[LEFT, RIGHT, TOP, BOTTOM]";

/// The sorted names of the networks in configs/networks.
std::vector<std::string> list_preset_names();

/// Throws InputError for an unknown `name`.
graph::Graph load_preset(const std::string& name);

/// Throws InputError, whose message starts with `source_name` and the line.
graph::Graph parse_layers(const std::string& yaml, const std::string& source_name,
                          int input_channel_count = 1);

/// Returns YAML with one line per layer, from which parse_layers() restores `graph`.
std::string format_layers(const graph::Graph& graph);

/// Maps each layer type to its attributes, which exclude `type`, `name` and `from`.
std::map<std::string, std::map<std::string, ValueDomain>> list_layer_attributes();

}  // namespace denoise::config
