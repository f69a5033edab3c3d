#include "graph/fusion.h"

#include <algorithm>
#include <utility>

namespace denoise::graph {
namespace {

float get_negative_slope(const Op& op) {
  return std::visit(
      []<typename TypedOp>([[maybe_unused]] const TypedOp& typed_op) {
        if constexpr (TypedOp::kFusionRole == FusionRole::kActivation) {
          return typed_op.get_negative_slope();
        } else {
          return 1.0F;
        }
      },
      op);
}

class FusionPass {
 public:
  explicit FusionPass(const Graph& graph) : graph_(graph), consumer_counts_(graph.size()) {
    for (const Node& node : graph.get_nodes()) {
      for (const int input : node.get_value_inputs()) ++consumer_counts_[input];
    }
  }

  std::vector<FusedOp> fuse_nodes(FusionOptions options) && {
    views_.push_back({append_op(ops::Input{}, 0, {})});
    for (int node_index = 1; node_index < graph_.size(); ++node_index) {
      views_.push_back(fuse_node(node_index));
    }
    const int output_index = graph_.size() - 1;
    if (fused_ops_.back().node_index != output_index || last_fused_nodes_.back() != output_index) {
      append_copy(output_index);
    }
    propagate_requires_grad(options);
    fused_ops_.back().ends_forward_pass = options.has_separate_backward;
    return std::move(fused_ops_);
  }

 private:
  using View = std::vector<OpInput>;  // a node's output, as a concatenation of stored tensors

  static constexpr int kNoNode = -1;

  View fuse_node(int node_index) {
    const Node& node = graph_.get_node(node_index);
    View view;
    switch (get_fusion_role(node.op)) {
      case FusionRole::kStandalone:
        return {append_standalone_op(node_index)};
      case FusionRole::kNormalization:
      case FusionRole::kActivation:
        return {fold_into_producer(node_index)};
      case FusionRole::kConcatenation:
        for (const int input : node.inputs) {
          view.insert(view.end(), views_[input].begin(), views_[input].end());
        }
        return copy_repeated_inputs(node_index, view);
      case FusionRole::kCrop:
        view = views_[node.inputs.front()];
        for (OpInput& input : view) input.crop_node_indices.push_back(node_index);
        break;
    }
    return view;
  }

  /// Rewrites variants of convolution in terms of the one that has tuned kernels.
  OpInput append_standalone_op(int node_index) {
    const Node& node = graph_.get_node(node_index);
    View operands = collect_operands(node);
    if (const auto* conv_transpose = std::get_if<ops::ConvTranspose>(&node.op)) {
      if (const std::optional<ops::Conv> conv = conv_transpose->find_equivalent_conv()) {
        const OpInput output = append_op(*conv, node_index, std::move(operands));
        fused_ops_.back().has_transposed_weight = true;
        return output;
      }
    }
    if (!node.has_type<ops::Conv>()) return append_op(node.op, node_index, std::move(operands));

    auto conv = std::get<ops::Conv>(node.op);
    if (conv.padding_mode != ops::PaddingMode::kConstant && conv.padding > 0) {
      operands = View{append_op(conv.get_pad(), node_index, operands)};
      fused_ops_.back().channel_count = graph_.get_channel_count(node.inputs.front());
      conv.padding = 0;
    }
    conv.padding_mode = ops::PaddingMode::kConstant;
    return append_op(conv, node_index, std::move(operands));
  }

  View collect_operands(const Node& node) {
    if (!is_variadic(node.op)) return views_[node.inputs.front()];
    View operands;
    for (const int input : node.inputs) {
      operands.push_back(views_[input].size() == 1 ? views_[input].front() : append_copy(input));
    }
    return copy_repeated_inputs(node.inputs.front(), operands);
  }

  /// A folded BatchNorm or activation applies to all consumers of a fused op, so a tensor that
  /// another consumer needs unmodified is copied first.
  OpInput fold_into_producer(int node_index) {
    const Node& node = graph_.get_node(node_index);
    const int input_index = node.inputs.front();
    const bool is_norm = get_fusion_role(node.op) == FusionRole::kNormalization;
    OpInput input = views_[input_index].front();
    const bool has_folded_op = fused_ops_[input.producer_index].norm_node_index ||
                               fused_ops_[input.producer_index].negative_slope != 1;
    if (input_index == 0 || last_fused_nodes_[input.producer_index] != input_index ||
        consumer_counts_[input_index] > 1 || (is_norm && has_folded_op)) {
      input = append_copy(input_index);
    }
    FusedOp& producer = fused_ops_[input.producer_index];
    if (is_norm) producer.norm_node_index = node_index;
    producer.negative_slope *= get_negative_slope(node.op);
    last_fused_nodes_[input.producer_index] = node_index;
    return input;
  }

  /// A kernel writes one gradient per input, so its inputs must not alias.
  View copy_repeated_inputs(int node_index, View view) {
    for (auto input = view.begin(); input != view.end(); ++input) {
      const int producer_index = input->producer_index;
      if (std::ranges::count(view.begin(), input, producer_index, &OpInput::producer_index) > 0) {
        *input = append_op(ops::Concat{}, node_index, {*input});
        last_fused_nodes_.back() = kNoNode;
      }
    }
    return view;
  }

  OpInput append_copy(int node_index) {
    return append_op(ops::Concat{}, node_index, views_[node_index]);
  }

  OpInput append_op(const Op& op, int node_index, View inputs) {
    FusedOp fused_op;
    fused_op.op = op;
    fused_op.node_index = node_index;
    fused_op.channel_count = std::holds_alternative<ops::Concat>(op) && inputs.size() == 1
                                 ? fused_ops_[inputs.front().producer_index].channel_count
                                 : graph_.get_channel_count(node_index);
    fused_op.inputs = std::move(inputs);
    fused_ops_.push_back(std::move(fused_op));
    last_fused_nodes_.push_back(node_index);
    return {static_cast<int>(fused_ops_.size()) - 1, {}};
  }

  void propagate_requires_grad(FusionOptions options) {
    fused_ops_.front().requires_grad = options.input_requires_grad;
    for (FusedOp& fused_op : std::span(fused_ops_).subspan(1)) {
      fused_op.requires_grad = has_parameters(fused_op.op) || fused_op.norm_node_index.has_value();
      for (const OpInput& input : fused_op.inputs) {
        fused_op.requires_grad |= fused_ops_[input.producer_index].requires_grad;
      }
    }
  }

  const Graph& graph_;
  std::vector<int> consumer_counts_;  // per node
  std::vector<View> views_;           // per node
  std::vector<FusedOp> fused_ops_;
  std::vector<int> last_fused_nodes_;  // per fused op: the node whose output its consumers read
};

}  // namespace

std::vector<FusedOp> fuse_graph(const Graph& graph, FusionOptions options) {
  return FusionPass(graph).fuse_nodes(options);
}

std::optional<int> find_untileable_node(const std::vector<FusedOp>& fused_ops) {
  const auto fused_op = std::ranges::find_if_not(fused_ops, supports_tiles, &FusedOp::op);
  return fused_op == fused_ops.end() ? std::nullopt : std::optional(fused_op->node_index);
}

double count_forward_flops(const Graph& graph, const FusedOp& fused_op, Extent output) {
  const Node& node = graph.get_node(fused_op.node_index);
  if (node.inputs.empty()) return 0;
  const int input_channel_count = graph.get_channel_count(node.inputs.front());
  return static_cast<double>(output.get_pixel_count()) *
         std::visit([&](const auto& op) { return op.count_pixel_flops(input_channel_count); },
                    fused_op.op);
}

}  // namespace denoise::graph
