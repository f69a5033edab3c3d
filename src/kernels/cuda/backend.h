#pragma once

#include <memory>

#include "kernels/backend.h"

namespace denoise::kernels::cuda {

/// Creates a backend with a dedicated stream, and makes the device current for the calling thread.
/// `is_deterministic` disables cuDNN autotuning and nondeterministic cuDNN engines. The backend is
/// not thread-safe and must outlive its kernels. Throws InputError in a build without CUDA.
std::unique_ptr<Backend> create_backend(int device_index, bool is_deterministic);

}  // namespace denoise::kernels::cuda
