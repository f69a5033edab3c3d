#include "diagnosis/autograd_trace.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

namespace denoise::diagnosis {
namespace {

namespace ops = graph::ops;

/// Whether the backward pass returns views of the output gradient instead of new tensors.
bool has_view_gradients(const graph::Node& node) {
  return node.has_type<ops::Concat>() || node.has_type<ops::Add>();
}

bool saves_output_for_backward(const graph::Node& node) {
  return node.has_type<ops::Relu>() || node.has_type<ops::Tanh>() || node.has_type<ops::Sigmoid>();
}

/// Whether the output is a view of the first input.
bool has_view_output(const graph::Node& node) {
  return node.has_type<ops::Crop>() || node.has_type<ops::Narrow>();
}

/// The backward pass of a linear operation without parameters needs no saved tensor.
bool saves_input_for_backward(const graph::Node& node) {
  return !saves_output_for_backward(node) && !has_view_gradients(node) && !has_view_output(node) &&
         !node.has_type<ops::Upsample>() && !node.has_type<ops::Subtract>() &&
         !node.has_type<ops::Scale>() && !node.has_type<ops::Pad>() &&
         !node.has_type<ops::PixelShuffle>() && !node.has_type<ops::PixelUnshuffle>();
}

class AutogradTracer {
 public:
  AutogradTracer(const graph::Graph& graph, Extent image_extent, int batch_size)
      : graph_(graph), extents_(graph.infer_extents(image_extent)), batch_size_(batch_size) {}

  AutogradTrace trace_step() && {
    const Bytes parameter_bytes = graph::count_parameters(graph_) * Bytes{sizeof(float)};
    const Bytes input_bytes = compute_output_bytes(0);
    const Bytes target_bytes = compute_output_bytes(graph_.size() - 1);
    allocated_bytes_ = parameter_bytes + input_bytes + target_bytes;
    std::vector<TensorHandle> saved_tensors = trace_forward();
    trace_backward(saved_tensors);
    return std::move(trace_);
  }

 private:
  /// Reference-counted like a PyTorch tensor; its deleter decrements `allocated_bytes_`.
  using TensorHandle = std::shared_ptr<void>;

  /// Returns the tensor that each node saves for backward, followed by the graph's output, which
  /// the loss saves.
  std::vector<TensorHandle> trace_forward() {
    const std::vector<int> last_consumers = graph::find_last_consumers(graph_);
    std::vector<TensorHandle> outputs(graph_.size());
    std::vector<TensorHandle> saved_tensors(graph_.size());
    for (int node_index = 1; node_index < graph_.size(); ++node_index) {
      const graph::Node& node = graph_.get_node(node_index);
      const TensorHandle input = outputs[node.inputs.front()];
      outputs[node_index] = has_view_output(node)
                                ? input
                                : allocate_tensor(node_index, node_index, /*is_backward=*/false);
      if (saves_output_for_backward(node)) saved_tensors[node_index] = outputs[node_index];
      if (saves_input_for_backward(node)) {
        const auto saved_inputs = std::make_shared<std::vector<TensorHandle>>();
        for (const int input_index : node.inputs) saved_inputs->push_back(outputs[input_index]);
        saved_tensors[node_index] = saved_inputs;
      }
      for (const int input_index : node.inputs) {
        if (last_consumers[input_index] == node_index) outputs[input_index].reset();
      }
    }
    saved_tensors.push_back(outputs.back());
    return saved_tensors;
  }

  void trace_backward(std::vector<TensorHandle>& saved_tensors) {
    const int output_index = graph_.size() - 1;
    std::vector<TensorHandle> gradients(graph_.size());
    gradients[output_index] = allocate_tensor(output_index, output_index, /*is_backward=*/true);
    saved_tensors.pop_back();
    for (int node_index = output_index; node_index > 0; --node_index) {
      const graph::Node& node = graph_.get_node(node_index);
      for (const int input_index : node.get_value_inputs()) {
        if (input_index == 0) continue;
        TensorHandle& input_gradient = gradients[input_index];
        const TensorHandle contribution =
            has_view_gradients(node)
                ? gradients[node_index]
                : allocate_tensor(node_index, input_index, /*is_backward=*/true);
        // Autograd accumulates in place if either operand is unshared, and allocates otherwise.
        if (!input_gradient || !has_view_gradients(node)) {
          input_gradient = contribution;
        } else if (input_gradient.use_count() > 1) {
          input_gradient = allocate_tensor(node_index, input_index, /*is_backward=*/true);
        }
      }
      gradients[node_index].reset();
      saved_tensors[node_index].reset();
    }
  }

  [[nodiscard]] Bytes compute_output_bytes(int node_index) const {
    return extents_[node_index].get_pixel_count() * graph_.get_channel_count(node_index) *
           batch_size_ * Bytes{sizeof(float)};
  }

  [[nodiscard]] std::string describe_output(int node_index) const {
    constexpr std::array kOrdinals{"first", "second", "third", "fourth", "fifth", "sixth"};
    const std::vector<graph::Node>& nodes = graph_.get_nodes();
    const auto is_concat = [](const graph::Node& node) { return node.has_type<ops::Concat>(); };
    const auto concat_index =
        static_cast<size_t>(std::count_if(nodes.begin(), nodes.begin() + node_index, is_concat));
    if (is_concat(nodes[node_index]) && concat_index < kOrdinals.size()) {
      return fmt::format("the {} concatenation", kOrdinals[concat_index]);
    }
    return fmt::format("the output of `{}`", nodes[node_index].name);
  }

  /// Records that `node_index` allocates a tensor with the output shape of `shape_node_index`.
  TensorHandle allocate_tensor(int node_index, int shape_node_index, bool is_backward) {
    const Bytes size_bytes = compute_output_bytes(shape_node_index);
    const std::string description =
        (is_backward ? "the gradient of " : "") + describe_output(shape_node_index);
    trace_.allocations.push_back(
        {node_index, is_backward, description, allocated_bytes_, size_bytes});
    allocated_bytes_ += size_bytes;
    trace_.peak_bytes = std::max(trace_.peak_bytes, allocated_bytes_);
    return {this, [this, size_bytes](void*) { allocated_bytes_ -= size_bytes; }};
  }

  const graph::Graph& graph_;
  std::vector<Extent> extents_;  // per node
  int batch_size_;
  Bytes allocated_bytes_ = 0;
  AutogradTrace trace_;
};

}  // namespace

AutogradTrace trace_autograd(const graph::Graph& graph, Extent image_extent, int batch_size) {
  return AutogradTracer(graph, image_extent, batch_size).trace_step();
}

}  // namespace denoise::diagnosis
