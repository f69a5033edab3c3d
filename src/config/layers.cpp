#include "config/layers.h"

#include <algorithm>
#include <filesystem>
#include <type_traits>
#include <utility>

#include "config/embedded_configs.h"
#include "config/value_codecs.h"
#include "config/yaml_document.h"
#include "core/error.h"

namespace denoise::config {
namespace {

using graph::Attribute;
using graph::Graph;
using graph::Margins;

constexpr const char* kSamePaddingKeyword = "same";

/// Returns the layer type names in the order of graph::list_declarable_ops().
std::vector<std::string> list_type_names() {
  std::vector<std::string> names;
  for (const graph::Op& op : graph::list_declarable_ops()) {
    names.emplace_back(graph::get_type_name(op));
  }
  return names;
}

template <typename Field>
auto create_attribute_codec(const Attribute& attribute) {
  if constexpr (std::is_same_v<Field, bool>) {
    return BooleanCodec{};
  } else if constexpr (std::is_enum_v<Field>) {
    return EnumCodec{
        std::vector<std::string>(attribute.keywords.begin(), attribute.keywords.end())};
  } else if constexpr (std::is_same_v<Field, Margins>) {
    return NumberCodec<int>{attribute.min, attribute.max};
  } else {
    return NumberCodec<Field>{attribute.min, attribute.max};
  }
}

template <typename Field>
ValueDomain get_attribute_domain(const Attribute& attribute) {
  ValueDomain domain = create_attribute_codec<Field>(attribute).get_domain();
  if (attribute.same_value) domain.keywords.emplace_back(kSamePaddingKeyword);
  if (std::is_same_v<Field, Margins>) domain.keywords.emplace_back(kMarginsPlaceholder);
  return domain;
}

/// Throws InputError if `value` is outside the domain of `Field`.
template <typename Field>
void parse_scalar(const Attribute& attribute, const YAML::Node& value, auto& destination) {
  const std::string text = format_node(value);
  if (create_attribute_codec<Field>(attribute).parse_text(destination, text, {})) return;
  throw InputError("`{}` is `{}`, expected {}", attribute.name, text,
                   to_string(get_attribute_domain<Field>(attribute)));
}

template <typename Field>
void parse_field(const Attribute& attribute, const YAML::Node& value, Field& field) {
  if constexpr (std::is_same_v<Field, Margins>) {
    const bool has_each_side = value.IsSequence() && value.size() == field.size();
    for (size_t side = 0; side < field.size(); ++side) {
      parse_scalar<Field>(attribute, has_each_side ? value[side] : value, field[side]);
    }
  } else {
    parse_scalar<Field>(attribute, value, field);
  }
}

template <typename Field>
std::string format_field(const Attribute& attribute, Field field) {
  if constexpr (std::is_enum_v<Field>) {
    return std::string(attribute.keywords[static_cast<size_t>(field)]);
  } else {
    return fmt::format("{}", field);  // for a real number, the shortest exact representation
  }
}

/// Parses one item of `model.layers`. read_layers() adds the location to its errors.
class LayerParser {
 public:
  /// `graph` contains the preceding layers.
  LayerParser(const Graph& graph, std::vector<YamlDocument::Entry> entries)
      : graph_(&graph), entries_(std::move(entries)) {}

  graph::Node parse_node() {
    graph::Node node;
    node.op = parse_type();
    const std::string_view type_name = graph::get_type_name(node.op);
    const YAML::Node* name = find_value("name");
    node.name =
        name != nullptr ? format_node(*name) : fmt::format("{}_{}", type_name, graph_->size());
    node.inputs = parse_inputs();
    graph::visit_attributes(node.op, [this, type_name](const Attribute& attribute, auto& field) {
      parse_attribute(type_name, attribute, field);
    });
    for (const YamlDocument::Entry& entry : entries_) {
      if (std::ranges::count(valid_keys_, entry.name) > 0) continue;
      throw InputError("unknown key `{}` in a `{}` layer; {}", entry.name, type_name,
                       format_suggestion(entry.name, valid_keys_));
    }
    return node;
  }

 private:
  /// Returns the value of `key`, or null if the layer omits it, and adds `key` to `valid_keys_`.
  const YAML::Node* find_value(const std::string& key) {
    valid_keys_.push_back(key);
    const auto entry = std::ranges::find(entries_, key, &YamlDocument::Entry::name);
    return entry == entries_.end() ? nullptr : &entry->value;
  }

  graph::Op parse_type() {
    const EnumCodec codec{list_type_names()};
    const YAML::Node* value = find_value("type");
    size_t type_index = 0;
    if (value == nullptr || !codec.parse_text(type_index, format_node(*value), {})) {
      throw InputError("`type` is {}, expected {}",
                       value == nullptr ? "missing" : "`" + format_node(*value) + "`",
                       to_string(codec.get_domain()));
    }
    return graph::list_declarable_ops()[type_index];
  }

  template <typename Field>
  void parse_attribute(std::string_view type_name, const Attribute& attribute, Field& field) {
    const YAML::Node* value = find_value(std::string(attribute.name));
    if (const YAML::Node* alias_value =
            attribute.alias.empty() ? nullptr : find_value(std::string(attribute.alias))) {
      if (value != nullptr) {
        throw InputError("the layer has both `{}` and its alias `{}`, expected one of them",
                         attribute.name, attribute.alias);
      }
      value = alias_value;
    }
    if (value == nullptr && attribute.is_required) {
      throw InputError("`{}` is missing from a `{}` layer, expected {}", attribute.name, type_name,
                       to_string(get_attribute_domain<Field>(attribute)));
    }
    if constexpr (std::is_same_v<Field, int>) {
      field = attribute.same_value.value_or(attribute.default_value.value_or(field));
    }
    if (value == nullptr) return;
    const std::string text = format_node(*value);
    if (attribute.same_value && (is_null(text) || to_lowercase(text) == kSamePaddingKeyword)) {
      return;
    }
    parse_field(attribute, *value, field);
  }

  std::vector<int> parse_inputs() {
    const YAML::Node* input_names = find_value("from");
    if (input_names == nullptr) return {graph_->size() - 1};
    if (!input_names->IsSequence()) return {find_node_index(format_node(*input_names))};
    std::vector<int> input_indices;
    for (const YAML::Node& name : *input_names) {
      input_indices.push_back(find_node_index(format_node(name)));
    }
    return input_indices;
  }

  [[nodiscard]] int find_node_index(const std::string& name) const {
    const std::vector<graph::Node>& nodes = graph_->get_nodes();
    const auto node = std::ranges::find(nodes, name, &graph::Node::name);
    if (node != nodes.end()) return static_cast<int>(node - nodes.begin());
    std::vector<std::string> node_names(nodes.size());
    std::ranges::transform(nodes, node_names.begin(), &graph::Node::name);
    throw InputError("`from` is `{}`, which is not an earlier layer; {}", name,
                     format_suggestion(name, node_names));
  }

  const Graph* graph_;
  std::vector<YamlDocument::Entry> entries_;
  std::vector<std::string> valid_keys_;
};

void emit_layer(YAML::Emitter& emitter, const Graph& graph, int node_index) {
  const graph::Node& node = graph.get_node(node_index);
  const auto emit_entry = [&emitter](std::string_view key, const auto& value) {
    emitter << YAML::Key << std::string(key) << YAML::Value << value;
  };
  emitter << YAML::Flow << YAML::BeginMap;
  emit_entry("type", std::string(graph::get_type_name(node.op)));
  emit_entry("name", node.name);
  if (node.inputs != std::vector{node_index - 1}) {
    std::vector<std::string> input_names;
    input_names.reserve(node.inputs.size());
    for (const int input_index : node.inputs) {
      input_names.push_back(graph.get_node(input_index).name);
    }
    emit_entry("from", input_names);
  }
  std::map<std::string_view, std::string> omitted_texts;
  const auto default_op =
      std::visit([]<typename TypedOp>(const TypedOp&) { return graph::Op(TypedOp{}); }, node.op);
  graph::visit_attributes(
      default_op, [&]<typename Field>(const Attribute& attribute, [[maybe_unused]] Field field) {
        if constexpr (!std::is_same_v<Field, Margins>) {
          if (attribute.is_default_omitted)
            omitted_texts[attribute.name] = format_field(attribute, field);
        }
      });
  graph::visit_attributes(node.op, [&]<typename Field>(const Attribute& attribute, Field field) {
    if constexpr (std::is_same_v<Field, Margins>) {
      emit_entry(attribute.name, std::vector<int>(field.begin(), field.end()));
    } else if (const std::string text = format_field(attribute, field);
               text != omitted_texts[attribute.name]) {
      emit_entry(attribute.name, text);
    }
  });
  emitter << YAML::EndMap;
}

/// Runs `function`, and prefixes the message of its InputError with `location`.
template <typename Function>
void run_with_error_location(const std::string& location, const Function& function) {
  try {
    function();
  } catch (const InputError& error) {
    throw InputError("{}: {}", location, error.what());
  }
}

}  // namespace

Graph read_layers(const YamlDocument& document, const YAML::Node& layer_list,
                  int input_channel_count) {
  if (!layer_list.IsSequence()) {
    throw InputError(
        "{}: `model.layers` is `{}`, expected a list such as "
        "[{{type: conv, channels: 1, kernel: 3}}]",
        document.format_location(layer_list), format_node(layer_list));
  }
  Graph graph(input_channel_count);
  for (const YAML::Node& layer : layer_list) {
    LayerParser parser(graph, document.list_entries(layer, "a layer"));
    run_with_error_location(document.format_location(layer),
                            [&] { graph.add_node(parser.parse_node()); });
  }
  run_with_error_location(document.format_location(layer_list), [&graph] { graph.validate(); });
  return graph;
}

std::vector<std::string> list_preset_names() {
  std::vector<std::string> names;
  for (const auto& [relative_path, text] : get_embedded_configs()) {
    const std::filesystem::path path = relative_path;
    if (path.parent_path() == "networks") names.push_back(path.stem());
  }
  std::ranges::sort(names);
  return names;
}

Graph load_preset(const std::string& name) {
  const std::string relative_path = "networks/" + name + ".yaml";
  if (!get_embedded_configs().contains(relative_path)) {
    throw InputError("unknown network `{}`; {}", name,
                     format_suggestion(name, list_preset_names()));
  }
  const YamlDocument document(std::string(get_embedded_configs().at(relative_path)), relative_path);
  return read_layers(document, document.get_root()["model"]["layers"]);
}

Graph parse_layers(const std::string& yaml, const std::string& source_name,
                   int input_channel_count) {
  const YamlDocument document(yaml, source_name);
  return read_layers(document, document.get_root(), input_channel_count);
}

std::string format_layers(const Graph& graph) {
  YAML::Emitter emitter;
  emitter << YAML::BeginSeq;
  for (int node_index = 1; node_index < graph.size(); ++node_index) {
    emit_layer(emitter, graph, node_index);
  }
  emitter << YAML::EndSeq;
  return emitter.c_str();
}

std::map<std::string, std::map<std::string, ValueDomain>> list_layer_attributes() {
  std::map<std::string, std::map<std::string, ValueDomain>> attributes_by_type;
  for (const graph::Op& op : graph::list_declarable_ops()) {
    auto& domains = attributes_by_type[std::string(graph::get_type_name(op))];
    graph::visit_attributes(op, [&]<typename Field>(const Attribute& attribute, Field /*field*/) {
      domains[std::string(attribute.name)] = get_attribute_domain<Field>(attribute);
      if (!attribute.alias.empty())
        domains[std::string(attribute.alias)] = get_attribute_domain<Field>(attribute);
    });
  }
  return attributes_by_type;
}

}  // namespace denoise::config
