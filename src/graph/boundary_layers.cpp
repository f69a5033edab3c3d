#include "graph/boundary_layers.h"

#include <algorithm>

namespace denoise::graph {
namespace {

/// Whether a node's output consists of pixel values of the graph's input.
bool is_input_image(const Graph& graph, int node_index) {
  while (node_index > 0) {
    const Node& node = graph.get_node(node_index);
    if (!node.has_type<ops::Narrow>() && !node.has_type<ops::Pad>() &&
        !node.has_type<ops::PixelUnshuffle>()) {
      return false;
    }
    node_index = node.inputs.front();
  }
  return true;
}

/// The other operand, if `node` adds it to the input image or subtracts it from the input image.
std::optional<int> find_residual_operand(const Graph& graph, const Node& node) {
  const bool is_sum = node.has_type<ops::Add>();
  if (node.inputs.size() != 2 || (!is_sum && !node.has_type<ops::Subtract>())) return std::nullopt;
  if (is_input_image(graph, node.inputs[0])) return node.inputs[1];
  if (is_sum && is_input_image(graph, node.inputs[1])) return node.inputs[0];
  return std::nullopt;
}

}  // namespace

BoundaryLayers find_boundary_layers(const Graph& graph) {
  BoundaryLayers layers;
  for (int node_index = 1; node_index < graph.size(); ++node_index) {
    const Node& node = graph.get_node(node_index);
    if (node.has_type<ops::Conv>() && is_input_image(graph, node.inputs.front())) {
      layers.input_conv_indices.push_back(node_index);
    }
  }
  for (int node_index = graph.size() - 1; node_index > 0;) {
    const Node& node = graph.get_node(node_index);
    if (has_filters(node.op)) {
      layers.output_conv_index = node_index;
      break;
    }
    const std::optional<int> residual_operand = find_residual_operand(graph, node);
    const FusionRole role = get_fusion_role(node.op);
    const bool is_homogeneous = role == FusionRole::kActivation || role == FusionRole::kCrop ||
                                node.has_type<ops::Pad>() || node.has_type<ops::PixelShuffle>();
    if (!residual_operand && !is_homogeneous) break;
    layers.is_residual |= residual_operand.has_value();
    layers.has_output_relu |= node.has_type<ops::Relu>();
    node_index = residual_operand.value_or(node.inputs.front());
  }
  return layers;
}

bool BoundaryLayers::contains(int node_index) const {
  return output_conv_index == node_index || std::ranges::count(input_conv_indices, node_index) > 0;
}

}  // namespace denoise::graph
