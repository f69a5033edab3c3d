#pragma once

#include <complex>
#include <cstdint>
#include <span>
#include <vector>

namespace denoise::ct {

/// FFT convolution of each sinogram row with a symmetric kernel. Immutable after construction.
class RowFilter {
 public:
  /// Lags range from -512 to 512. The two extremes alias in a circular convolution of length 1024,
  /// but their taps are equal, so the result equals the linear convolution.
  static constexpr int kFftSize = 1024;
  static constexpr int kMaxLaneCount = 16;
  static constexpr int64_t kWorkspaceSize = int64_t{2} * kFftSize * kMaxLaneCount;  // floats

  /// `taps` is the kernel at lags 0 to kBinCount - 1.
  explicit RowFilter(std::span<const double> taps);

  /// Filters `sinogram` [kAngleCount, kBinCount] into `filtered` [kAngleCount, row_stride].
  /// `workspace` has kWorkspaceSize floats and is aligned to 64 bytes.
  void filter_sinogram(std::span<const float> sinogram, std::span<float> filtered, int row_stride,
                       std::span<float> workspace) const;

 private:
  std::vector<std::complex<float>> twiddles_;  // exp(-2 pi i k / kFftSize)
  std::vector<float> frequency_response_;      // in bit-reversed order, divided by kFftSize
};

}  // namespace denoise::ct
