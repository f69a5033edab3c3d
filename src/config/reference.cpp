#include "config/reference.h"

#include <spdlog/fmt/fmt.h>

#include <array>

namespace denoise::config {

Value get_default_value(const Key& key) {
  Settings defaults;
  // load_settings() derives `data.cache` from the environment, and `output` from the file name.
  defaults.data.cache_directory = "auto";
  defaults.output_directory = "runs/CONFIG";
  return key.domain.type == ValueDomain::Type::kLayers ? Value{} : key.get_value(defaults);
}

std::string format_reference() {
  constexpr std::array kChangePolicyLabels{"any", "increase", "branch", "new"};
  std::string table = "| Key | Default | Values | Meaning | Change |\n|---|---|---|---|---|\n";
  for (const Key& key : get_keys()) {
    table +=
        fmt::format("| `{}` | `{}` | {} | {} | {} |\n", key.name,
                    format_value(get_default_value(key)), to_string(key.domain), key.description,
                    kChangePolicyLabels[static_cast<size_t>(key.change_policy)]);
  }
  return table;
}

}  // namespace denoise::config
