#pragma once

#include <vector>

#include "core/random.h"

namespace denoise::ct {

/// Generates a random axial chest slice [kImageSize, kImageSize] with fat, muscle, lungs, vessels,
/// heart, spine and ribs. Values are normalized to [0, 1] and oriented as in LoDoPaB-CT.
std::vector<float> generate_chest_phantom(Random& random);

}  // namespace denoise::ct
