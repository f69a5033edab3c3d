#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "kernels/cuda/cudnn.h"
#include "kernels/kernel.h"

namespace denoise::kernels::cuda {

/// Creates the kernel that select_algorithm() specifies. `stream` and `cudnn` must outlive the
/// kernel.
std::unique_ptr<Kernel> create_kernel(const KernelSpec& spec, cudaStream_t stream,
                                      CudnnContext& cudnn);

}  // namespace denoise::kernels::cuda
