#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "config/settings.h"
#include "core/bytes.h"

namespace denoise::config {

inline constexpr Bytes kMaxConfigBytes = kMiB;

/// Applies the config at `config_path`, then each "KEY=VALUE" of `overrides`, to the defaults.
/// `config_path` may be empty; if no such file exists, it may name a built-in config. Relative
/// paths are resolved against the file's directory, or against the working directory in a built-in
/// config or an override. Throws InputError with the file, the line and the remedy.
Settings load_settings(const std::filesystem::path& config_path,
                       const std::vector<std::string>& overrides = {});

/// Loads the built-in config `name`, even if a file has the same name.
Settings load_builtin_settings(const std::string& name);

/// Applies one "KEY=VALUE". Throws InputError for an unknown key or an invalid value.
void apply_override(Settings& settings, const std::string& assignment);

/// Applies `assignments` in order. Only their final result must define a valid network.
void apply_overrides(Settings& settings, const std::vector<std::string>& assignments);

}  // namespace denoise::config
