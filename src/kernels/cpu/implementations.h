#pragma once

// The kernel implementations that factory.cpp selects from.

#include <cstdint>
#include <memory>

#include "kernels/cpu/cpu_kernel.h"

namespace denoise::kernels::cpu {

/// Whether the convolution has one input channel, or one output channel and stride 1.
bool is_single_channel_convolution(const KernelSpec& spec);

/// Whether the convolution is 3 x 3 or 5 x 5 with stride 1.
bool supports_winograd(const KernelSpec& spec);

/// Requires is_single_channel_convolution(spec).
std::unique_ptr<CpuKernel> create_single_channel_convolution(const KernelSpec& spec,
                                                             int thread_count);

/// Requires supports_winograd(spec).
std::unique_ptr<CpuKernel> create_winograd_convolution(const KernelSpec& spec, int thread_count);

/// Requires supports_winograd(spec). Faster if the transformed weights exceed the cache.
std::unique_ptr<CpuKernel> create_wide_winograd_convolution(const KernelSpec& spec,
                                                            int thread_count);

/// Supports every convolution.
std::unique_ptr<CpuKernel> create_direct_convolution(const KernelSpec& spec, int thread_count);

/// Requires a ConvTranspose with one group.
std::unique_ptr<CpuKernel> create_transposed_convolution(const KernelSpec& spec, int thread_count);

/// Requires disjoint, unpadded windows; see lowering.h.
std::unique_ptr<CpuKernel> create_max_pool_kernel(const KernelSpec& spec, int thread_count);

std::unique_ptr<CpuKernel> create_pad_kernel(const KernelSpec& spec, int thread_count);

/// Requires a GroupNorm or an InstanceNorm.
std::unique_ptr<CpuKernel> create_group_norm_kernel(const KernelSpec& spec, int thread_count);

enum class MergeMode : uint8_t { kSum, kConcat };

std::unique_ptr<CpuKernel> create_merge_kernel(const KernelSpec& spec, MergeMode mode,
                                               int thread_count);

std::unique_ptr<CpuKernel> create_upsample_kernel(const KernelSpec& spec, int thread_count);

}  // namespace denoise::kernels::cpu
