#pragma once

#include <vector>

#include "ct/options.h"

namespace denoise::ct {

/// Returns the symmetric impulse response of the windowed ramp filter at lags 0 to kBinCount - 1.
/// The taps include the FBP normalization, so back-projection is an unweighted sum over angles.
std::vector<double> compute_filter_taps(const FbpOptions& options);

}  // namespace denoise::ct
