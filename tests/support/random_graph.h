#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/random.h"
#include "graph/graph.h"

namespace denoise::testing {

namespace ops = graph::ops;

/// Each method appends a node named "layerN" and returns its index N.
class GraphBuilder {
 public:
  explicit GraphBuilder(int input_channel_count = 1) : graph(input_channel_count) {}

  int add_node(const graph::Op& op, std::vector<int> inputs) {
    return graph.add_node({op, "layer" + std::to_string(graph.size()), std::move(inputs)});
  }

  /// Pads so that the output has the height and width of `input`.
  int add_conv(int input, int channel_count, int kernel_size, int dilation = 1) {
    return add_node(
        ops::Conv(channel_count, kernel_size, 1, dilation, dilation * (kernel_size / 2)), {input});
  }

  int add_batch_norm(int input) { return add_node(ops::BatchNorm{}, {input}); }
  int add_relu(int input) { return add_node(ops::Relu{}, {input}); }

  graph::Graph graph;
};

struct RandomGraphOptions {
  bool has_relus = true;  // if false, rounding cannot change an activation mask
  bool is_wide = false;   // channel counts are multiples of 32
  bool has_tanh = false;  // Tanh has no native kernel
  int input_channel_count = 1;
  int output_channel_count = 1;
};

/// A size-preserving graph with branches, repeated inputs, strides, crops and odd channel counts.
inline graph::Graph generate_random_graph(uint64_t seed, RandomGraphOptions options = {}) {
  Random random{seed};
  GraphBuilder builder(options.input_channel_count);
  const auto sample_value = [&](const std::vector<int>& values) {
    return values[random.sample_int(0, static_cast<int>(values.size()) - 1)];
  };
  const auto sample_channel_count = [&] {
    return options.is_wide ? sample_value({32, 32, 64, 96})
                           : sample_value({1, 3, 4, 8, 16, 20, 32});
  };
  const auto add_norm_and_activation = [&](int node) {
    if (random.sample_int(0, 2) > 0) node = builder.add_batch_norm(node);
    const int activation_index = random.sample_int(0, 2);
    if (options.has_tanh && activation_index == 0) return builder.add_node(ops::Tanh{}, {node});
    if (!options.has_relus || activation_index == 0) return node;
    ops::LeakyRelu leaky_relu;
    leaky_relu.negative_slope = 0.2F;
    return activation_index == 1 ? builder.add_relu(node) : builder.add_node(leaky_relu, {node});
  };

  std::vector<int> skip_sources{0};  // nodes with the height and width of the graph input
  int node = 0;
  for (int block_count = random.sample_int(2, 5); block_count > 0; --block_count) {
    const int skip_source = sample_value(skip_sources);
    switch (random.sample_int(0, 5)) {
      case 0: {
        const int channel_count = sample_channel_count();
        node = add_norm_and_activation(builder.add_node(ops::Concat{}, {node, skip_source}));
        node = builder.add_conv(node, channel_count, 3);
        break;
      }
      case 1:
        node = builder.add_conv(node, builder.graph.get_channel_count(skip_source), 3);
        node = builder.add_node(ops::Add{}, {node, skip_source});
        break;
      case 2:  // downsampling and upsampling an odd size adds one pixel
        node = builder.add_node(ops::Conv(sample_channel_count(), 3, 2, 1, 1), {node});
        node = builder.add_node(ops::Upsample{}, {add_norm_and_activation(node)});
        node = builder.add_node(ops::Crop{}, {node, 0});
        break;
      case 3:  // excess padding, removed by a crop
        node = builder.add_node(
            ops::Conv{sample_channel_count(), sample_value({2, 3, 5}), 1, 1, 6, false}, {node});
        node = builder.add_node(ops::Crop{}, {add_norm_and_activation(node), 0});
        break;
      default: {
        const int dilation = random.sample_int(1, 3);
        const int kernel_size = sample_value({1, 3, 5, 5, 7});
        node = builder.add_conv(node, sample_channel_count(), kernel_size, dilation);
      }
    }
    if (random.sample_int(0, 3) == 0) skip_sources.push_back(node);
    node = add_norm_and_activation(node);
    skip_sources.push_back(node);
  }
  const int kernel_size = sample_value({1, 3, 5});
  node = builder.add_node(ops::Concat{}, {node, sample_value(skip_sources)});
  node = builder.add_conv(node, options.output_channel_count, kernel_size);
  if (random.sample_int(0, 1) == 0 && options.input_channel_count == options.output_channel_count) {
    builder.add_node(ops::Add{}, {0, node});
  }
  builder.graph.validate();
  return builder.graph;
}

}  // namespace denoise::testing
