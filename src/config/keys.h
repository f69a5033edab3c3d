#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "config/settings.h"

namespace denoise::config {

/// How a key may change after a run has started.
enum class ChangePolicy : uint8_t {
  kAny,           // results are unaffected, up to rounding
  kIncreaseOnly,  // a resumed run may increase it; a branch may set any value
  kBranchOnly,    // only a branch may change it
  kNewRunOnly,    // a change requires a new run
};

/// The valid values of a key, for error messages, the reference and the schema.
struct ValueDomain {
  enum class Type : uint8_t {
    kBoolean,
    kInteger,
    kNumber,
    kByteSize,
    kPath,
    kKeyword,
    kLayers,
    kWeights
  };

  Type type = Type::kKeyword;
  double minimum = 0;  // inclusive; kInteger and kNumber only
  double maximum = 0;
  std::vector<std::string> keywords{};  // valid besides `type`; kKeyword has no other values
  // kWeights is a mapping from `keywords` to numbers from `minimum` to `maximum`.
};

/// Returns, for example, "an integer from 1 to 64 or null".
std::string to_string(const ValueDomain& domain);

/// A key's value as a YAML or JSON scalar. std::monostate is null.
using Value = std::variant<std::monostate, bool, int64_t, double, std::string>;

/// Returns `value` in the syntax of `--set`: "null", "true", "0.001" or unquoted text.
std::string format_value(const Value& value);

struct Key {
  std::string name;  // such as "train.batch_size"
  ChangePolicy change_policy = ChangePolicy::kAny;
  std::string description;
  ValueDomain domain;

  /// Parses `text` into the key's field, resolving a relative path against `base_directory`.
  /// Returns false if the value is outside `domain`.
  std::function<bool(Settings&, const std::string& text,
                     const std::filesystem::path& base_directory)>
      set_value;
  std::function<Value(const Settings&)> get_value;
};

/// All keys, ordered by section.
const std::vector<Key>& get_keys();

/// Returns null if no key has this `name`.
const Key* find_key(const std::string& name);

/// The full names of the keys and sections directly under `prefix`, which is empty or ends in ".".
std::vector<std::string> list_section_members(const std::string& prefix);

/// A key whose value differs between two Settings.
struct Change {
  const Key* key = nullptr;
  Value old_value;
  Value new_value;
};

std::vector<Change> list_changes(const Settings& old_settings, const Settings& new_settings);

}  // namespace denoise::config
