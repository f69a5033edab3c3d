#include "graph/graph.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "core/error.h"

namespace denoise::graph {
namespace {

/// Returns `function()`, and prefixes an InputError from it with the node's name.
auto call_with_node_context(const Node& node, const auto& function) {
  try {
    return function();
  } catch (const InputError& error) {
    throw InputError("layer `{}`: {}", node.name, error.what());
  }
}

void check_attribute(const Attribute& attribute, auto value) {
  using Value = decltype(value);
  if constexpr (std::is_same_v<Value, Margins>) {
    for (const int margin : value) check_attribute(attribute, margin);
  } else if constexpr (!std::is_same_v<Value, bool> && !std::is_enum_v<Value>) {
    if (value >= attribute.min && value <= attribute.max) return;
    throw InputError("`{}` is {}, expected {} to {}", attribute.name, value, attribute.min,
                     attribute.max);
  }
}

void check_node(const Node& node, int node_index) {
  if (is_variadic(node.op) ? node.inputs.size() < 2 : node.inputs.size() != 1) {
    throw InputError("`from` has {} inputs, expected {}", node.inputs.size(),
                     is_variadic(node.op) ? "2 or more" : "1");
  }
  for (const int input : node.inputs) check_attribute({"from", 0, node_index - 1.0}, input);
  visit_attributes(
      node.op, [](const Attribute& attribute, auto value) { check_attribute(attribute, value); });
}

template <typename Value>
std::vector<Value> gather_input_values(const Node& node, const std::vector<Value>& node_values) {
  std::vector<Value> input_values;
  input_values.reserve(node.inputs.size());
  for (const int input : node.inputs) input_values.push_back(node_values[input]);
  return input_values;
}

}  // namespace

std::span<const int> Node::get_value_inputs() const {
  return std::span(inputs).first(get_fusion_role(op) == FusionRole::kCrop ? 1 : inputs.size());
}

Graph::Graph(int input_channel_count)
    : nodes_{{ops::Input{}, "input", {}}}, channel_counts_{input_channel_count} {
  check_attribute({"input_channel_count", 1, kMaxChannelCount}, input_channel_count);
}

int Graph::add_node(Node node) {
  if (size() > kMaxLayerCount) {
    throw InputError("the network has more than {0} layers, expected at most {0}", kMaxLayerCount);
  }
  if (std::ranges::count(nodes_, node.name, &Node::name) > 0) {
    throw InputError("two layers are named `{}`, expected unique names", node.name);
  }
  channel_counts_.push_back(call_with_node_context(node, [&] {
    check_node(node, size());
    const std::vector<int> input_counts = gather_input_values(node, channel_counts_);
    std::visit([&](const auto& op) { op.validate(input_counts.front()); }, node.op);
    const int channel_count =
        std::visit([&](const auto& op) { return op.infer_channel_count(input_counts); }, node.op);
    check_attribute({"channels", 1, kMaxChannelCount}, channel_count);
    return channel_count;
  }));
  nodes_.push_back(std::move(node));
  return size() - 1;
}

void Graph::validate() const {
  if (std::ranges::none_of(nodes_, has_filters, &Node::op)) {
    throw InputError("the network has no `conv` layer, expected at least one");
  }
  std::vector<bool> is_used(size());
  for (const Node& node : nodes_) {
    for (const int input : node.get_value_inputs()) is_used[input] = true;
  }
  for (int node_index = 1; node_index + 1 < size(); ++node_index) {
    if (is_used[node_index]) continue;
    throw InputError("the output of layer `{}` is unused; remove it or list it in a later `from`",
                     nodes_[node_index].name);
  }
}

std::vector<Extent> Graph::infer_extents(Extent image) const {
  std::vector<Extent> extents{image};
  for (const Node& node : std::span(nodes_).subspan(1)) {
    const std::vector<Extent> input_extents = gather_input_values(node, extents);
    extents.push_back(call_with_node_context(node, [&] {
      return std::visit([&](const auto& op) { return op.infer_extent(input_extents); }, node.op);
    }));
    if (extents.back().get_pixel_count() == 0) {
      throw InputError("layer `{}` has an empty output for {} x {} pixels; use larger images",
                       node.name, image.height, image.width);
    }
  }
  if (extents.back() != image) {
    throw InputError(
        "the network maps {} x {} pixels to {} x {}, expected the same size; change a `padding`",
        image.height, image.width, extents.back().height, extents.back().width);
  }
  return extents;
}

std::vector<Parameter> list_parameters(const Graph& graph) {
  std::vector<Parameter> parameters;
  int64_t offset = 0;
  for (int node_index = 1; node_index < graph.size(); ++node_index) {
    const Node& node = graph.get_node(node_index);
    const int input_channel_count = graph.get_channel_count(node.inputs.front());
    for (const ParameterSpec& spec : list_parameters(node.op, input_channel_count)) {
      const int64_t element_count = spec.count_elements();
      parameters.push_back(
          {fmt::format("{}.{}", node.name, spec.name), spec, node_index, offset, element_count});
      offset += element_count;
    }
  }
  return parameters;
}

int64_t count_parameters(const Graph& graph) {
  const std::vector<Parameter> parameters = list_parameters(graph);
  return parameters.empty() ? 0 : parameters.back().offset + parameters.back().element_count;
}

std::vector<int> find_last_consumers(const Graph& graph) {
  std::vector<int> last_consumers(graph.size());
  for (int node_index = 1; node_index < graph.size(); ++node_index) {
    for (const int input : graph.get_node(node_index).inputs) last_consumers[input] = node_index;
  }
  return last_consumers;
}

}  // namespace denoise::graph
