#pragma once

#include <string>

#include "config/keys.h"

namespace denoise::config {

/// The default of `key` as the documentation shows it, independent of the machine.
Value get_default_value(const Key& key);

/// Returns the Markdown table of all keys in docs/configuration.md.
std::string format_reference();

}  // namespace denoise::config
