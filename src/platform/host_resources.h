#pragma once

// Queries the memory and CPU limits of this process. `root_directory` contains proc/ and sys/.
// All functions are thread-safe.

#include <sched.h>

#include <array>
#include <filesystem>
#include <span>

#include "core/bytes.h"

namespace denoise::platform {

/// Returns the number of additional bytes that this process can allocate: the minimum of the
/// system's available memory and the bytes available under each enclosing cgroup limit, `ulimit -v`
/// and `ulimit -d`. Reclaimable page cache counts as available; swap does not.
Bytes query_available_host_bytes(const std::filesystem::path& root_directory = "/");

/// Returns the resident set size of this process.
Bytes query_resident_bytes(const std::filesystem::path& root_directory = "/");

/// Returns the maximum resident set size since this process started.
Bytes query_peak_resident_bytes(const std::filesystem::path& root_directory = "/");

/// A CPU affinity mask. Linux supports 8,192 CPUs, and one cpu_set_t covers 1,024.
using CpuMask = std::array<cpu_set_t, 8>;

/// Returns the affinity mask of the calling thread.
CpuMask query_cpu_affinity();

/// Returns the number of cores that this process should use, at least 1: the minimum of the CPUs
/// in its affinity mask and its cgroup CPU quota, rounded up.
///
/// `node_masks` has the affinity mask of every cooperating process on this host, including this
/// one; empty means a single process. The CPUs are divided among the processes whose masks overlap
/// this process's mask, and the quota among all processes in `node_masks`.
int count_usable_cores(std::span<const CpuMask> node_masks = {},
                       const std::filesystem::path& root_directory = "/");

}  // namespace denoise::platform
