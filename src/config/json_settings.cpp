#include "config/json_settings.h"

#include <nlohmann/json.hpp>
#include <type_traits>
#include <variant>

#include "checkpoint/json_string.h"
#include "config/keys.h"
#include "config/layers.h"
#include "config/load.h"

namespace denoise::config {

std::string to_json(const Settings& settings) {
  nlohmann::ordered_json object;
  for (const Key& key : get_keys()) {
    std::visit(
        [&json_value = object[key.name]]<typename T>(const T& value) {
          if constexpr (std::is_same_v<T, std::string>) {
            json_value = checkpoint::encode_string(value);
          } else if constexpr (!std::is_same_v<T, std::monostate>) {
            json_value = value;
          }
        },
        key.get_value(settings));
  }
  return object.dump();
}

Settings load_checkpoint_settings(const checkpoint::Checkpoint& checkpoint) {
  Settings settings = load_settings({});
  settings.model.freeze_batch_norm = false;  // for a checkpoint that predates the key
  settings.data.selection_version = checkpoint.progress.selection_version;
  try {
    const auto object = nlohmann::ordered_json::parse(checkpoint.settings_json);
    std::vector<std::string> assignments;
    for (const auto& [name, value] : object.items()) {
      // kCustomNetwork is not a preset; the subsequent `model.layers` key sets `model.name` to it.
      if (name == "model.name" && value == kCustomNetwork) continue;
      const bool is_text = value.is_string() || value.is_object();
      assignments.push_back(name + "=" +
                            (is_text ? checkpoint::decode_string(value) : value.dump()));
    }
    apply_overrides(settings, assignments);
  } catch (const std::exception& error) {
    throw InputError("{}: unsupported settings: {}",
                     (checkpoint.directory / checkpoint::kManifestFile).string(), error.what());
  }
  return settings;
}

}  // namespace denoise::config
