#pragma once

// Fusion groups a graph's nodes by the tensors that must be stored. BatchNorm, activations,
// concatenations and crops store nothing: the consuming kernel applies them as it loads its inputs.

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace denoise::graph {

/// The output of an earlier fused op, as one consumer reads it.
struct OpInput {
  int producer_index = 0;              // of the fused op
  std::vector<int> crop_node_indices;  // the crops between producer and consumer
};

/// Computes and stores one tensor y. Consumers read activate(batch_norm(y)).
struct FusedOp {
  Op op;               // a standalone operation, or ops::Concat for a copy
  int node_index = 0;  // of `op`; for a copy or a convolution's padding, of the node it serves
  /// With distinct producers. A unary `op` reads their concatenation along the channel axis, and a
  /// variadic `op` has one per operand.
  std::vector<OpInput> inputs;
  int channel_count = 1;
  std::optional<int> norm_node_index;  // the BatchNorm node
  float negative_slope = 1;            // of the activation; 1 if there is none
  bool requires_grad = false;          // whether backward needs the gradient with respect to y
  bool ends_forward_pass = false;      // the last op, if the backward pass is a separate call
  bool has_transposed_weight = false;  // `op` is the equivalent convolution of a ConvTranspose
};

struct FusionOptions {
  bool input_requires_grad = false;
  bool has_separate_backward = false;
};

/// Element 0 is the input. The last element stores the graph's output, and has neither BatchNorm
/// nor an activation.
std::vector<FusedOp> fuse_graph(const Graph& graph, FusionOptions options = {});

/// The node index of the first layer that must process full slices, if there is one.
std::optional<int> find_untileable_node(const std::vector<FusedOp>& fused_ops);

/// The floating-point operations of a direct forward pass that computes `output` for one slice.
double count_forward_flops(const Graph& graph, const FusedOp& fused_op, Extent output);

}  // namespace denoise::graph
