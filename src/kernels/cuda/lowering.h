#pragma once

// The CUDA kernel family of each operation. An operation without an overload runs on LibTorch.

#include "kernels/kernel.h"

namespace denoise::kernels::cuda {

constexpr KernelKind lower_op(const graph::ops::Add&) { return KernelKind::kSum; }
constexpr KernelKind lower_op(const graph::ops::Concat&) { return KernelKind::kConcat; }
constexpr KernelKind lower_op(const EliminatedOp auto&) { return KernelKind::kNone; }
constexpr KernelKind lower_op(const auto&) { return KernelKind::kLibtorch; }

constexpr KernelKind lower_op(const graph::ops::Conv& op) {
  return op.group_count == 1 ? KernelKind::kConvolution : KernelKind::kLibtorch;
}

constexpr KernelKind lower_op(const graph::ops::Upsample& op) {
  return op.is_aligned_bilinear() ? KernelKind::kUpsample : KernelKind::kLibtorch;
}

inline KernelKind select_kernel_kind(const graph::Op& op) {
  return std::visit([](const auto& typed_op) { return lower_op(typed_op); }, op);
}

}  // namespace denoise::kernels::cuda
