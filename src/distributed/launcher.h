#pragma once

// Reads the environment that a launcher (mpirun or srun) provides. A variable that is not a
// non-negative integer throws InputError.

#include <chrono>
#include <string_view>

namespace denoise::distributed {

/// Returns the number of processes that the launcher has started; 1 without a launcher or with
/// DENOISE_ALONE=1.
int get_launched_process_count();

/// Throws InputError if several processes were launched for a command that is not distributed.
void check_single_process(std::string_view command_name);

/// By default, Open MPI binds each process of a small job to one core, which limits it to one
/// thread. Unless that binding was requested, sets the calling thread's affinity to the
/// launcher's. Returns whether the affinity has changed.
[[nodiscard]] bool release_default_core_binding();

/// Returns DENOISE_RANK_TIMEOUT (default 30 s): a rank that sends no heartbeat for this duration
/// counts as failed.
std::chrono::seconds get_heartbeat_timeout();

}  // namespace denoise::distributed
