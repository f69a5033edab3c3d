#pragma once

#include <c10/core/Device.h>

#include <memory>

#include "kernels/backend.h"

namespace denoise::kernels::libtorch {

/// Adds LibTorch kernels for KernelSpec::use_libtorch and for operations without a native kernel.
/// Takes ownership of `native_backend`, which provides memory, BatchNorm and the loss on `device`.
std::unique_ptr<Backend> wrap_backend(std::unique_ptr<Backend> native_backend, c10::Device device);

}  // namespace denoise::kernels::libtorch
