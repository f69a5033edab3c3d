#pragma once

#include <c10/core/Device.h>

#include <optional>
#include <string>

#include "kernels/backend.h"
#include "planner/lowered_graph.h"

namespace denoise::engine {

/// Runs each fused op of a training graph forward and backward on random tensors, once with
/// `backend` on `device` and once with LibTorch on the CPU in fp32. Returns a description of the
/// first result whose error exceeds the tolerance of its dtype.
std::optional<std::string> find_kernel_mismatch(const planner::LoweredGraph& lowered_graph,
                                                Extent image_extent, kernels::Backend& backend,
                                                c10::Device device);

}  // namespace denoise::engine
