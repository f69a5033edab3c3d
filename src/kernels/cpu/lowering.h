#pragma once

// The CPU kernel family of each operation. An operation without an overload runs on LibTorch.

#include "kernels/kernel.h"

namespace denoise::kernels::cpu {

constexpr KernelKind lower_op(const graph::ops::Add&) { return KernelKind::kSum; }
constexpr KernelKind lower_op(const graph::ops::Concat&) { return KernelKind::kConcat; }
constexpr KernelKind lower_op(const graph::ops::GroupNorm&) { return KernelKind::kGroupNorm; }
constexpr KernelKind lower_op(const graph::ops::InstanceNorm&) { return KernelKind::kGroupNorm; }
constexpr KernelKind lower_op(const graph::ops::Pad&) { return KernelKind::kPad; }
constexpr KernelKind lower_op(const EliminatedOp auto&) { return KernelKind::kNone; }
constexpr KernelKind lower_op(const auto&) { return KernelKind::kLibtorch; }

constexpr KernelKind lower_op(const graph::ops::Conv& op) {
  return op.group_count == 1 ? KernelKind::kConvolution : KernelKind::kLibtorch;
}

constexpr KernelKind lower_op(const graph::ops::ConvTranspose& op) {
  return op.filter.group_count == 1 ? KernelKind::kTransposedConvolution : KernelKind::kLibtorch;
}

constexpr KernelKind lower_op(const graph::ops::MaxPool& op) {
  const bool has_disjoint_windows =
      op.stride == op.kernel_size && op.dilation == 1 && op.padding == 0 && !op.ceil_mode;
  return has_disjoint_windows ? KernelKind::kMaxPool : KernelKind::kLibtorch;
}

constexpr KernelKind lower_op(const graph::ops::Upsample& op) {
  return op.is_aligned_bilinear() ? KernelKind::kUpsample : KernelKind::kLibtorch;
}

inline KernelKind select_kernel_kind(const graph::Op& op) {
  return std::visit([](const auto& typed_op) { return lower_op(typed_op); }, op);
}

}  // namespace denoise::kernels::cpu
