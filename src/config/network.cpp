#include "config/network.h"

#include <algorithm>
#include <utility>

#include "config/layers.h"
#include "core/error.h"
#include "graph/boundary_layers.h"

namespace denoise::config {
namespace {

/// Adapts a preset to the channels of `data`. Its residual connection reads the center slice.
graph::Graph adapt_preset(const graph::Graph& preset, const data::DataOptions& data) {
  const int channel_count = data.input_channel_count;
  const int output_conv_index = graph::find_boundary_layers(preset).output_conv_index.value();
  graph::Graph graph(channel_count * data.get_stacked_slice_count());
  std::vector<int> new_indices{0};
  for (int node_index = 1; node_index < preset.size(); ++node_index) {
    graph::Node node = preset.get_node(node_index);
    if (node_index == output_conv_index)
      std::get<graph::ops::Conv>(node.op).channel_count = channel_count;
    for (int& input_index : node.inputs) {
      if (input_index == 0 && node.has_type<graph::ops::Add>() && data.adjacent_slice_count > 0) {
        graph::ops::Narrow center_slice;
        center_slice.start = channel_count * data.adjacent_slice_count;
        center_slice.length = channel_count;
        input_index = graph.add_node({center_slice, "center", {0}});
      } else {
        input_index = new_indices[input_index];
      }
    }
    new_indices.push_back(graph.add_node(std::move(node)));
  }
  return graph;
}

graph::Graph build_custom_graph(const Settings& settings) {
  const data::DataOptions& data = settings.data;
  const int input_channel_count = data.input_channel_count * data.get_stacked_slice_count();
  try {
    return settings.build_custom_network(input_channel_count);
  } catch (const InputError& error) {
    if (data.adjacent_slice_count == 0) throw;
    throw InputError(
        "{}. With `data.adjacent_slice_count`, `input` has {} channels, of which `{{type: narrow, "
        "from: input, start: {}, length: {}}}` selects the center slice",
        error.what(), input_channel_count, data.input_channel_count * data.adjacent_slice_count,
        data.input_channel_count);
  }
}

}  // namespace

void resolve_network(Settings& settings) {
  training::ModelOptions& model = settings.model;
  data::DataOptions& data = settings.data;
  const int slice_count = data.get_stacked_slice_count();
  const int input_channel_count = model.input_channel_count.value_or(slice_count);
  if (input_channel_count % slice_count != 0) {
    throw InputError(
        "`model.input_channel_count` is {}, expected auto or a multiple of {}, because "
        "`data.adjacent_slice_count` is {}",
        input_channel_count, slice_count, data.adjacent_slice_count);
  }
  data.input_channel_count = input_channel_count / slice_count;

  if (model.name != kCustomNetwork) model.graph = adapt_preset(load_preset(model.name), data);
  if (settings.build_custom_network) {
    graph::Graph custom_graph = build_custom_graph(settings);
    // A checkpoint stores the layers of a preset too.
    if (model.name != kCustomNetwork && custom_graph == model.graph) {
      settings.build_custom_network = nullptr;
    } else {
      model.name = kCustomNetwork;
      model.graph = std::move(custom_graph);
    }
  }
  data.target_channel_count = model.graph.get_output_channel_count();
}

}  // namespace denoise::config
