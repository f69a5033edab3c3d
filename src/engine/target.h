#pragma once

// The planner's description of a device, and the back end that executes on it.

#include <c10/core/Device.h>

#include <memory>

#include "engine/options.h"
#include "kernels/backend.h"
#include "planner/target.h"

namespace denoise::engine {

/// For a device that need not exist on this machine. `has_bf16` is ignored for a CPU.
planner::Target make_target(const EngineOptions& options, bool is_gpu, bool has_bf16);

/// On a GPU for which this build has no kernels, all operations run on LibTorch.
planner::Target make_target(const EngineOptions& options, c10::Device device);

/// The back end has a kernel for every operation: LibTorch's, where there is no native one.
std::unique_ptr<kernels::Backend> create_backend(const planner::Target& target, c10::Device device);

}  // namespace denoise::engine
