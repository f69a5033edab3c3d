#pragma once

#include <string>

namespace denoise::config {

/// Returns a JSON Schema of config files, for completion and validation in editors.
std::string format_json_schema();

}  // namespace denoise::config
