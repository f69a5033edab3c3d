#include "config/schema.h"

#include <map>
#include <nlohmann/json.hpp>
#include <variant>

#include "config/keys.h"
#include "config/layers.h"
#include "config/reference.h"

namespace denoise::config {
namespace {

using Json = nlohmann::ordered_json;

Json create_pattern_schema(const char* pattern) {
  return {{"type", "string"}, {"pattern", pattern}};
}

/// An object that permits only `properties`.
Json create_object_schema(Json properties) {
  return {
      {"type", "object"}, {"additionalProperties", false}, {"properties", std::move(properties)}};
}

Json create_domain_schema(const ValueDomain& domain) {
  using Type = ValueDomain::Type;
  // Maps each keyword that contains a placeholder to its regular expression.
  static const std::map<std::string, const char*> patterns{
      {"cuda:N", "^cuda:[0-9]{1,2}$"}, {"LOW..HIGH", R"(^[-+0-9.eE]+ *\.\. *[-+0-9.eE]+$)"}};

  Json alternatives = Json::array();
  if (domain.type == Type::kBoolean) alternatives.push_back({{"type", "boolean"}});
  if (domain.type == Type::kPath) alternatives.push_back({{"type", "string"}});
  if (domain.type == Type::kByteSize) {
    alternatives.push_back(create_pattern_schema("^[0-9.]+ *[A-Za-z]+$"));
  }
  if (domain.type == Type::kInteger || domain.type == Type::kNumber) {
    alternatives.push_back({{"type", domain.type == Type::kInteger ? "integer" : "number"},
                            {"minimum", domain.minimum},
                            {"maximum", domain.maximum}});
  }
  if (domain.type == Type::kLayers) {
    alternatives.push_back({{"type", "array"}, {"items", {{"$ref", "#/definitions/layer"}}}});
  }
  if (domain.type == Type::kWeights) {
    Json properties;
    for (const std::string& keyword : domain.keywords) {
      properties[keyword] = {
          {"type", "number"}, {"minimum", domain.minimum}, {"maximum", domain.maximum}};
    }
    alternatives.push_back(create_object_schema(properties));
  }
  Json enum_values = Json::array();
  for (const std::string& keyword : domain.keywords) {
    if (patterns.contains(keyword)) {
      alternatives.push_back(create_pattern_schema(patterns.at(keyword)));
    } else if (keyword == kMarginsPlaceholder) {
      alternatives.push_back(
          {{"type", "array"}, {"items", alternatives.front()}, {"minItems", 4}, {"maxItems", 4}});
    } else {
      enum_values.push_back(keyword == "null" ? Json() : Json(keyword));
    }
    if (keyword == "off") enum_values.push_back(false);  // YAML 1.1 parses `off` as false
  }
  if (!enum_values.empty()) alternatives.push_back({{"enum", enum_values}});
  return alternatives.size() == 1 ? alternatives.front() : Json{{"anyOf", alternatives}};
}

Json create_key_schema(const Key& key) {
  ValueDomain domain = key.domain;
  // A run's config.yaml can set `model.name` to kCustomNetwork.
  if (key.name == "model.name") domain.keywords.emplace_back(kCustomNetwork);
  Json schema{{"description", key.description}};
  std::visit(
      [&default_value = schema["default"]]<typename T>(const T& value) {
        if constexpr (!std::is_same_v<T, std::monostate>) default_value = value;
      },
      get_default_value(key));
  schema.update(create_domain_schema(domain));
  return schema;
}

Json create_layer_schema() {
  Json type_names = Json::array();
  Json type_schemas = Json::array();
  for (const auto& [type_name, attributes] : list_layer_attributes()) {
    Json properties{{"type", true},
                    {"name", {{"type", Json::array({"string", "number"})}}},
                    {"from", {{"type", Json::array({"string", "number", "array"})}}}};
    for (const auto& [name, domain] : attributes) properties[name] = create_domain_schema(domain);
    type_names.push_back(type_name);
    type_schemas.push_back({{"if", {{"properties", {{"type", {{"const", type_name}}}}}}},
                            {"then", create_object_schema(properties)}});
  }
  return {{"type", "object"},
          {"required", Json::array({"type"})},
          {"properties", {{"type", {{"enum", type_names}}}}},
          {"allOf", type_schemas}};
}

/// The mapping at `prefix`, which permits every key below it in nested or dotted form.
// NOLINTNEXTLINE(misc-no-recursion): bounded by the nesting depth of the declared sections
Json create_section_schema(const std::string& prefix) {
  Json properties;
  for (const Key& key : get_keys()) {
    if (!key.name.starts_with(prefix)) continue;
    const std::string name = key.name.substr(prefix.size());
    for (size_t dot_index = name.find('.'); dot_index != std::string::npos;
         dot_index = name.find('.', dot_index + 1)) {
      const std::string section_name = name.substr(0, dot_index);
      if (!properties.contains(section_name)) {
        properties[section_name] = create_section_schema(prefix + section_name + ".");
      }
    }
    properties[name] = {{"$ref", "#/definitions/" + key.name}};
  }
  Json schema = create_object_schema(properties);
  schema["type"] = Json::array({"object", "null"});
  return schema;
}

}  // namespace

std::string format_json_schema() {
  Json schema{{"$schema", "http://json-schema.org/draft-07/schema#"},
              {"title", "A denoise-train config"}};
  schema.update(create_section_schema(""));
  for (const Key& key : get_keys()) schema["definitions"][key.name] = create_key_schema(key);
  schema["definitions"]["layer"] = create_layer_schema();
  return schema.dump(2) + "\n";
}

}  // namespace denoise::config
