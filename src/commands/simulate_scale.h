#pragma once

#include <vector>

#include "data/options.h"
#include "io/format.h"

namespace denoise::commands {

/// Throws InputError unless `value_range` maps `stacks` to plausible attenuations on LoDoPaB-CT's
/// scale, which the simulated noise depends on. The single-slice files of a directory are checked
/// as one volume.
void check_attenuation_scale(const std::vector<io::Stack>& stacks,
                             const data::ValueRange& value_range);

}  // namespace denoise::commands
