#pragma once

#include <functional>
#include <span>
#include <vector>

namespace denoise::kernels::cuda {

/// Parallel-beam geometry and filter. The bin count must be odd and below 1022, and the detector
/// must span the image diagonal.
struct FbpSpec {
  int image_size = 0;              // side length of the square image, in pixels
  std::vector<float> filter_taps;  // symmetric row filter at lags 0 to bin_count - 1
  std::vector<float> directions;   // [angle_count, 2]: bins per pixel along image axes 0 and 1
};

/// Filtered back-projection from `sinogram` [angle_count, bin_count] to `image` [image_size,
/// image_size], both in host memory. Synchronous and thread-safe.
using FbpFunction = std::function<void(std::span<const float> sinogram, std::span<float> image)>;

/// Creates an FbpFunction for `spec` on GPU `device_index`. The function owns its device memory.
/// Throws InputError in a build without CUDA.
FbpFunction create_fbp(int device_index, const FbpSpec& spec);

}  // namespace denoise::kernels::cuda
