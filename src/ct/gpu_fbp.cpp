#include <spdlog/spdlog.h>

#include <cmath>
#include <vector>

#include "core/random.h"
#include "ct/fbp.h"
#include "ct/geometry.h"
#include "ct/ramp_filter.h"
#include "kernels/cuda/device.h"
#include "kernels/cuda/fbp.h"

namespace denoise::ct {
namespace {

kernels::cuda::FbpSpec create_fbp_spec(const FbpOptions& options) {
  const std::vector<double> taps = compute_filter_taps(options);
  kernels::cuda::FbpSpec spec{kImageSize, {taps.begin(), taps.end()}, {}};
  for (int angle_index = 0; angle_index < kAngleCount; ++angle_index) {
    const double angle = get_angle(angle_index);
    for (const double component : {std::cos(angle), std::sin(angle)}) {
      spec.directions.push_back(static_cast<float>(component * kPixelWidth / kBinWidth));
    }
  }
  return spec;
}

/// GpuFbp and CpuFbp differ only by rounding, so they have the same description and use the same
/// cache entries.
class GpuFbp final : public Fbp {
 public:
  GpuFbp(int gpu_index, const FbpOptions& options)
      : run_fbp_(kernels::cuda::create_fbp(gpu_index, create_fbp_spec(options))),
        description_(to_string(options)) {}

  void reconstruct_with_workspace(std::span<float> /*workspace*/, std::span<const float> sinogram,
                                  std::span<float> image) const override {
    run_fbp_(sinogram, image);
  }
  [[nodiscard]] Bytes get_workspace_bytes() const override { return 0; }
  [[nodiscard]] std::string get_description() const override { return description_; }

 private:
  kernels::cuda::FbpFunction run_fbp_;
  std::string description_;
};

/// Returns the relative L2 error of `fbp` on a sinogram of uniform noise.
double measure_relative_error(const Fbp& fbp, const Fbp& reference) {
  Random random{1};
  std::vector<float> sinogram(kSinogramExtent.get_pixel_count());
  for (float& value : sinogram) value = static_cast<float>(random.sample_uniform());
  std::vector<float> actual(kImageExtent.get_pixel_count());
  std::vector<float> expected(kImageExtent.get_pixel_count());
  fbp.reconstruct(sinogram, actual);
  reference.reconstruct(sinogram, expected);
  double squared_error = 0;
  double squared_norm = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    squared_error += std::pow(actual[i] - expected[i], 2);
    squared_norm += std::pow(expected[i], 2);
  }
  return std::sqrt(squared_error / squared_norm);
}

}  // namespace

std::unique_ptr<Fbp> create_fbp(const FbpOptions& options, std::optional<int> gpu_index) {
  constexpr double kMaxRelativeError = 1e-4;
  std::unique_ptr<Fbp> cpu_fbp = create_cpu_fbp(options);
  if (!gpu_index || kernels::cuda::get_device_error(*gpu_index)) return cpu_fbp;

  auto gpu_fbp = std::make_unique<GpuFbp>(*gpu_index, options);
  const double relative_error = measure_relative_error(*gpu_fbp, *cpu_fbp);
  if (relative_error < kMaxRelativeError) return gpu_fbp;
  spdlog::warn(
      "FBP on GPU {} has a relative error of {:.1e}, expected below {:.0e}; falling back to the "
      "CPU",
      *gpu_index, relative_error, kMaxRelativeError);
  return cpu_fbp;
}

}  // namespace denoise::ct
