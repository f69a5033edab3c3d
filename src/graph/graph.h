#pragma once

// A network as plain data, independent of device and image size. A Graph is a value; its const
// members are thread-safe.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/extent.h"
#include "graph/op.h"

namespace denoise::graph {

inline constexpr int kMaxLayerCount = 1000;  // excluding the input node

/// One entry of `model.layers`.
struct Node {
  Op op;
  std::string name;         // prefix of its tensors: NAME.weight, NAME.running_mean, ...
  std::vector<int> inputs;  // indices of earlier nodes

  template <typename TypedOp>
  [[nodiscard]] bool has_type() const {
    return std::holds_alternative<TypedOp>(op);
  }

  /// The inputs whose values are read; a crop uses only the sizes of the others.
  [[nodiscard]] std::span<const int> get_value_inputs() const;

  bool operator==(const Node&) const = default;
};

/// Nodes in topological order. Node 0 is the input, named "input", and the last node is the output.
/// Both are fp32 images of equal size.
class Graph {
 public:
  Graph() : Graph(1) {}
  explicit Graph(int input_channel_count);

  /// Returns the new node's index. Throws InputError for a duplicate name, an attribute that is out
  /// of range, or incompatible inputs.
  int add_node(Node node);

  /// Throws InputError unless the graph has a convolution and every node contributes to the output.
  void validate() const;

  [[nodiscard]] const std::vector<Node>& get_nodes() const { return nodes_; }
  [[nodiscard]] const Node& get_node(int node_index) const { return nodes_[node_index]; }
  [[nodiscard]] int size() const { return static_cast<int>(nodes_.size()); }

  /// The channel count of a node's output.
  [[nodiscard]] int get_channel_count(int node_index) const { return channel_counts_[node_index]; }
  [[nodiscard]] int get_input_channel_count() const { return channel_counts_.front(); }
  [[nodiscard]] int get_output_channel_count() const { return channel_counts_.back(); }

  /// The extent of each node's output. Throws InputError if `image` is too small, a node's inputs
  /// have incompatible extents, or the output's extent differs from `image`.
  [[nodiscard]] std::vector<Extent> infer_extents(Extent image) const;

  bool operator==(const Graph&) const = default;

 private:
  std::vector<Node> nodes_;
  std::vector<int> channel_counts_;
};

/// A trainable tensor and its position in the flat parameter vector.
struct Parameter {
  std::string name;  // the key in PyTorch's state_dict
  ParameterSpec spec;
  int node_index = 0;
  int64_t offset = 0;  // in elements
  int64_t element_count = 0;
};

/// In node order, with each weight before its bias.
std::vector<Parameter> list_parameters(const Graph& graph);

/// The total number of trainable scalars.
int64_t count_parameters(const Graph& graph);

/// For each node, the index of its last consumer, after which a forward pass can free its output.
std::vector<int> find_last_consumers(const Graph& graph);

}  // namespace denoise::graph
