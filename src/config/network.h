#pragma once

#include "config/settings.h"

namespace denoise::config {

/// Builds `model.graph` from the preset or the custom layers, for `model.input_channel_count` and
/// `data.adjacent_slice_count`. Also sets `model.name`, and the channel counts in `data`. A preset
/// outputs the channels of one input slice. Throws InputError for invalid layers or counts.
void resolve_network(Settings& settings);

}  // namespace denoise::config
