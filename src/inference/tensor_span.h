#pragma once

#include <ATen/core/Tensor.h>

#include <span>

namespace denoise::inference {

/// A view of all elements of `images`, which must be contiguous, fp32 and on the host.
inline std::span<float> get_pixels(const at::Tensor& images) {
  return {images.data_ptr<float>(), static_cast<size_t>(images.numel())};
}

}  // namespace denoise::inference
