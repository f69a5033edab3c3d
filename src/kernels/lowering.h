#pragma once

#include "kernels/cpu/lowering.h"
#include "kernels/cuda/lowering.h"

namespace denoise::kernels {

/// Whether the CPU or CUDA back end implements `op`. If not, only `op` runs on LibTorch.
inline bool has_native_kernel(const graph::Op& op, bool is_gpu) {
  return (is_gpu ? cuda::select_kernel_kind(op) : cpu::select_kernel_kind(op)) !=
         KernelKind::kLibtorch;
}

}  // namespace denoise::kernels
