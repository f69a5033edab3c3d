#pragma once

#include <string>

#include "config/settings.h"

namespace denoise::config {

/// Returns a config with every key, from which load_settings() restores `settings`.
std::string to_yaml(const Settings& settings);

/// Like to_yaml(), but describes each key, and comments out the keys at their default value.
std::string to_commented_yaml(const Settings& settings);

}  // namespace denoise::config
