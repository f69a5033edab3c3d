#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace denoise::commands {

struct InitOptions {
  std::filesystem::path data_path;     // a LoDoPaB-CT directory, or noisy images
  std::filesystem::path targets_path;  // the clean images; empty for a LoDoPaB-CT directory
  std::filesystem::path config_path = "denoise.yaml";
  std::vector<std::string> overrides;  // KEY=VALUE
};

/// Validates the data, and writes a commented config for it and the JSON schema in the same
/// directory. Throws InputError for unusable data, and if `config_path` exists.
void write_initial_config(const InitOptions& options);

}  // namespace denoise::commands
