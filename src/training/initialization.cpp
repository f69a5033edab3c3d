#include "training/initialization.h"

#include <vector>

#include "graph/boundary_layers.h"

namespace denoise::training {
namespace {

/// Reduces the BatchNorm gains before the output convolution. Adam's first steps change every
/// weight by the full learning rate. Summed over thousands of positive features, that can make the
/// output negative everywhere, where a ReLU has no gradient. Smaller features keep the change below
/// the image mean.
void attenuate_output_features(const graph::Graph& graph, int output_conv_index,
                               const engine::NamedTensors& parameters) {
  constexpr double kAttenuatedGain = 0.1;
  std::vector<bool> is_feature_source(graph.size());
  is_feature_source[graph.get_node(output_conv_index).inputs.front()] = true;
  for (int node_index = output_conv_index - 1; node_index > 0; --node_index) {
    const graph::Node& node = graph.get_node(node_index);
    if (!is_feature_source[node_index] || graph::has_filters(node.op)) continue;
    if (node.has_type<graph::ops::BatchNorm>()) {
      if (graph::has_parameters(node.op))
        parameters.at(node.name + ".weight").fill_(kAttenuatedGain);
    } else {
      for (const int input_index : node.inputs) is_feature_source[input_index] = true;
    }
  }
}

}  // namespace

void initialize_weights(engine::Model& model, const optim::Standardization& standardization,
                        const optim::ImageStatistics& statistics) {
  standardization.fold_weights(model.get_flat_parameters());
  const graph::BoundaryLayers boundary = graph::find_boundary_layers(model.get_graph());
  if (!boundary.output_conv_index) return;
  const engine::NamedTensors parameters = model.unflatten(model.get_flat_parameters());
  const graph::Node& output_conv = model.get_graph().get_node(*boundary.output_conv_index);
  const bool has_bias = graph::has_bias(output_conv.op);
  if (has_bias) {
    parameters.at(output_conv.name + ".bias").fill_(boundary.is_residual ? 0 : statistics.mean);
  }
  // Without a bias, zero weights would make the ReLU's input 0, where it has no gradient.
  const bool has_biased_relu = boundary.has_output_relu && has_bias;
  if (boundary.is_residual || has_biased_relu) parameters.at(output_conv.name + ".weight").zero_();
  if (!boundary.is_residual && has_biased_relu) {
    attenuate_output_features(model.get_graph(), *boundary.output_conv_index, parameters);
  }
}

}  // namespace denoise::training
