#include "ct/ramp_filter.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ct/geometry.h"

namespace denoise::ct {
namespace {

using std::numbers::pi;

double compute_sinc(double x) { return x == 0 ? 1 : std::sin(x) / x; }

/// Evaluates the inverse Fourier transform of the windowed ramp in closed form.
double compute_exact_tap(const FbpOptions& options, int lag) {
  const double bandwidth = std::min(options.cutoff, 1.0) / 2;  // cycles per bin
  const auto evaluate_ramp = [bandwidth](double position) {
    const double half_phase = pi * bandwidth * position;
    return bandwidth * bandwidth *
           (2 * compute_sinc(2 * half_phase) - compute_sinc(half_phase) * compute_sinc(half_phase));
  };
  if (options.window == FilterWindow::kNone) return evaluate_ramp(lag);
  // The Hann window is a constant plus a cosine; the cosine shifts the kernel by +-`shift`.
  const double shift = 1 / options.cutoff;
  return evaluate_ramp(lag) / 2 + (evaluate_ramp(lag - shift) + evaluate_ramp(lag + shift)) / 4;
}

/// Approximates the inverse transform by a sum over ODL's frequency grid. The grid excludes
/// frequency 0, which causes a DC offset.
double compute_odl_tap(const FbpOptions& options, int lag) {
  constexpr int kSampleCount = 2 * kBinCount - 1;
  double sum = 0;
  for (int sample_index = 0; sample_index < kSampleCount; ++sample_index) {
    const double frequency = std::abs(-0.5 + static_cast<double>(sample_index) / kSampleCount);
    if (2 * frequency > options.cutoff) continue;
    const double sqrt_window =
        options.window == FilterWindow::kHann ? std::cos(pi * frequency / options.cutoff) : 1;
    sum += frequency * sqrt_window * sqrt_window * std::cos(2 * pi * frequency * lag);
  }
  return sum / kSampleCount;
}

}  // namespace

std::vector<double> compute_filter_taps(const FbpOptions& options) {
  const auto compute_tap = options.ramp == RampFilter::kExact ? compute_exact_tap : compute_odl_tap;
  std::vector<double> taps(kBinCount);
  for (int lag = 0; lag < kBinCount; ++lag) {
    taps[lag] = compute_tap(options, lag) * pi / kAngleCount / kBinWidth;
  }
  return taps;
}

}  // namespace denoise::ct
