#pragma once

#include <string>
#include <vector>

#include "core/bytes.h"
#include "core/extent.h"
#include "graph/graph.h"

namespace denoise::diagnosis {

/// One tensor allocation in eager PyTorch.
struct TracedAllocation {
  int node_index = 0;
  bool is_backward = false;
  std::string description;    // "the output of `dil_conv1.0`", "the second concatenation"
  Bytes allocated_bytes = 0;  // the total of live tensors before this allocation
  Bytes requested_bytes = 0;
};

/// The allocations of a training step in eager fp32 PyTorch, excluding cuDNN's workspaces and
/// the caching allocator's overhead.
struct AutogradTrace {
  std::vector<TracedAllocation> allocations;  // in execution order
  Bytes peak_bytes = 0;
};

/// Simulates the allocations of the first step, with the parameters and the batch on the device.
/// Throws InputError if the graph does not accept `image_extent`.
AutogradTrace trace_autograd(const graph::Graph& graph, Extent image_extent, int batch_size);

}  // namespace denoise::diagnosis
