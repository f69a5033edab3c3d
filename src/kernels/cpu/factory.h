#pragma once

#include <memory>

#include "kernels/kernel.h"

// The native CPU kernels, which compute in fp32. create_kernel and compute_footprint throw Error
// unless `spec.op` has a native kernel (see lowering.h).
namespace denoise::kernels::cpu {

/// Creates a kernel that partitions each call among `thread_count` workers.
std::unique_ptr<Kernel> create_kernel(const KernelSpec& spec, int thread_count);

/// Returns the memory that the kernel requires for calls up to `max_geometry`.
Footprint compute_footprint(const KernelSpec& spec, const Geometry& max_geometry, int thread_count);

}  // namespace denoise::kernels::cpu
