#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace denoise::graph {

/// The convolutions that depend on the scale of the images, as node indices.
struct BoundaryLayers {
  std::vector<int> input_conv_indices;   // those that read pixel values of the graph's input
  std::optional<int> output_conv_index;  // followed only by ReLUs, reshaping and the residual sum
  bool is_residual = false;              // the result is added to or subtracted from the input
  bool has_output_relu = false;          // a ReLU follows the output convolution

  [[nodiscard]] bool contains(int node_index) const;
};

BoundaryLayers find_boundary_layers(const Graph& graph);

}  // namespace denoise::graph
