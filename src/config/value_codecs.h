#pragma once

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "config/keys.h"
#include "config/text.h"
#include "core/text.h"

// Conversions between config values and the fields of Settings. Each codec has three members:
// get_domain(), to_value(field) and parse_text(field, text, base_directory), which returns false if
// `text` is outside the domain. Internal to the config library.
namespace denoise::config {

/// Whether `text` is empty, "null" or "none", ignoring case.
bool is_null(const std::string& text);

struct BooleanCodec {
  static ValueDomain get_domain() { return {.type = ValueDomain::Type::kBoolean}; }
  static Value to_value(bool field) { return field; }
  static bool parse_text(bool& field, const std::string& text,
                         const std::filesystem::path& base_directory);
};

/// An integer or a floating-point number in [minimum, maximum].
template <typename T>
struct NumberCodec {
  double minimum = 0;
  double maximum = 0;

  [[nodiscard]] ValueDomain get_domain() const {
    return {std::is_integral_v<T> ? ValueDomain::Type::kInteger : ValueDomain::Type::kNumber,
            minimum, maximum};
  }
  static Value to_value(T field) {
    return static_cast<std::conditional_t<std::is_integral_v<T>, int64_t, double>>(field);
  }
  bool parse_text(T& field, const std::string& text,
                  const std::filesystem::path& /*base_directory*/) const {
    const auto number = parse_number(text);
    if (!number || *number < minimum || *number > maximum) return false;
    if (std::is_integral_v<T> && *number != std::floor(*number)) return false;
    field = static_cast<T>(*number);
    return true;
  }
};

/// An enumeration whose values are the indices of `keywords`.
struct EnumCodec {
  std::vector<std::string> keywords;

  [[nodiscard]] ValueDomain get_domain() const { return {.keywords = keywords}; }
  template <typename Enum>
  [[nodiscard]] Value to_value(Enum field) const {
    return keywords[static_cast<size_t>(field)];
  }
  template <typename Enum>
  bool parse_text(Enum& field, const std::string& text,
                  const std::filesystem::path& /*base_directory*/) const {
    const auto keyword = std::ranges::find(keywords, to_lowercase(text));
    if (keyword != keywords.end()) field = static_cast<Enum>(keyword - keywords.begin());
    return keyword != keywords.end();
  }
};

struct ByteSizeCodec {
  static ValueDomain get_domain() { return {.type = ValueDomain::Type::kByteSize}; }
  static Value to_value(Bytes field);
  static bool parse_text(Bytes& field, const std::string& text,
                         const std::filesystem::path& base_directory);
};

/// Stores an absolute path, with `~` expanded.
struct PathCodec {
  bool is_required = true;  // if false, null is an empty path

  [[nodiscard]] ValueDomain get_domain() const;
  static Value to_value(const std::filesystem::path& field);
  bool parse_text(std::filesystem::path& field, const std::string& text,
                  const std::filesystem::path& base_directory) const;
};

/// A directory, `auto` or `off`.
struct CacheDirectoryCodec {
  using Field = std::optional<std::filesystem::path>;

  static ValueDomain get_domain() {
    return {.type = ValueDomain::Type::kPath, .keywords = {"auto", "off"}};
  }
  static Value to_value(const Field& field) { return field ? field->string() : "off"; }
  static bool parse_text(Field& field, const std::string& text,
                         const std::filesystem::path& base_directory);
};

struct DeviceCodec {
  static ValueDomain get_domain() { return {.keywords = {"auto", "cpu", "cuda", "cuda:N"}}; }
  static Value to_value(const std::string& field) { return field; }
  static bool parse_text(std::string& field, const std::string& text,
                         const std::filesystem::path& base_directory);
};

/// `auto`, `hu` or two numbers, such as "0..4095".
struct ValueRangeCodec {
  static ValueDomain get_domain() { return {.keywords = {"auto", "hu", "LOW..HIGH"}}; }
  static Value to_value(const data::ValueRange& field) { return data::to_string(field); }
  static bool parse_text(data::ValueRange& field, const std::string& text,
                         const std::filesystem::path& base_directory);
};

/// The name of a loss, or a YAML mapping from names to weights.
struct LossCodec {
  static ValueDomain get_domain();
  static Value to_value(const engine::Loss& field);
  static bool parse_text(engine::Loss& field, const std::string& text,
                         const std::filesystem::path& base_directory);
};

/// The name of a preset. resolve_network() builds the graph.
struct PresetCodec {
  static ValueDomain get_domain();
  static Value to_value(const Settings& settings) { return settings.model.name; }
  static bool parse_text(Settings& settings, const std::string& text,
                         const std::filesystem::path& base_directory);
};

/// A list of layers as YAML text. resolve_network() parses it.
struct LayersCodec {
  static ValueDomain get_domain() {
    return {.type = ValueDomain::Type::kLayers, .keywords = {"null"}};
  }
  static Value to_value(const Settings& settings);
  static bool parse_text(Settings& settings, const std::string& text,
                         const std::filesystem::path& base_directory);
};

/// A std::optional field, which is empty for null and for `empty_keyword`.
template <typename Codec>
struct OptionalCodec {
  Codec codec;
  std::string empty_keyword = "null";

  [[nodiscard]] ValueDomain get_domain() const {
    ValueDomain domain = codec.get_domain();
    domain.keywords.push_back(empty_keyword);
    return domain;
  }
  template <typename T>
  [[nodiscard]] Value to_value(const std::optional<T>& field) const {
    if (field) return codec.to_value(*field);
    return empty_keyword == "null" ? Value{} : Value{empty_keyword};
  }
  template <typename T>
  bool parse_text(std::optional<T>& field, const std::string& text,
                  const std::filesystem::path& base_directory) const {
    field.reset();
    return is_null(text) || to_lowercase(text) == empty_keyword ||
           codec.parse_text(field.emplace(), text, base_directory);
  }
};

}  // namespace denoise::config
