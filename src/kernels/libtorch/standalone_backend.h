#pragma once

#include <c10/core/Device.h>

#include <memory>

#include "kernels/backend.h"

namespace denoise::kernels::libtorch {

/// A back end for a device without native kernels, such as a GPU in a build without nvcc. It
/// requires KernelSpec::use_libtorch, and supports neither upload_batch() nor compute_loss().
std::unique_ptr<Backend> create_standalone_backend(c10::Device device);

}  // namespace denoise::kernels::libtorch
