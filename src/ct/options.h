#pragma once

#include <cstdint>

namespace denoise::ct {

/// Discretization of the ramp filter (`fbp.ramp`).
enum class RampFilter : uint8_t {
  kExact,  // closed-form inverse transform, without a DC offset
  kOdl,    // ODL's frequency samples, which add a DC offset
};

/// Apodization window of the ramp filter (`fbp.window`).
enum class FilterWindow : uint8_t { kHann, kNone };

/// Parameters of filtered back-projection.
struct FbpOptions {
  RampFilter ramp = RampFilter::kExact;
  FilterWindow window = FilterWindow::kHann;
  double cutoff = 1.0;  // fraction of the Nyquist frequency, in (0, 1]
};

}  // namespace denoise::ct
