#pragma once

// Queries of a device's current memory usage, from which the planner's limits are derived.

#include <c10/core/Device.h>

#include <string>

#include "core/bytes.h"
#include "distributed/communicator.h"
#include "planner/target.h"

namespace denoise::engine {

/// The memory that this process has allocated on the device.
Bytes query_allocated_bytes(c10::Device device);

/// The upper limit for this process: its allocated memory, plus the free memory divided by
/// `process_count`, minus a safety margin.
Bytes query_usable_bytes(c10::Device device, int process_count = 1);

/// Both counts include this rank.
struct LocalRankCounts {
  int node_rank_count = 1;
  int device_rank_count = 1;
};

/// Counts the ranks of `communicator` on this node and on `device`. Every rank must call it.
LocalRankCounts count_local_ranks(c10::Device device, distributed::Communicator& communicator);

/// The memory that the libraries and the driver allocate during the first steps.
Bytes estimate_growth_bytes(const planner::Target& target);

/// The memory of the libraries and the driver after the first steps, given that the process has
/// `allocated_bytes` without a model. Pass 0 for a GPU that has not been initialized.
Bytes estimate_runtime_bytes(const planner::Target& target, Bytes allocated_bytes);

/// "; process 4711 (python) uses 30.10 GiB of GPU memory", or an empty string.
std::string describe_other_processes(c10::Device device);

}  // namespace denoise::engine
