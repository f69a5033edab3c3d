#pragma once

#include <string>

#include "checkpoint/checkpoint.h"
#include "config/settings.h"

// Settings as the JSON object that a checkpoint stores, with one member per config key.
namespace denoise::config {

std::string to_json(const Settings& settings);

/// Returns the settings that wrote `checkpoint`, including `data.selection_version`. Throws
/// InputError, which names the manifest, for an unknown key or an invalid value.
Settings load_checkpoint_settings(const checkpoint::Checkpoint& checkpoint);

}  // namespace denoise::config
