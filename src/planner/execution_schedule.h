#pragma once

#include <span>
#include <vector>

#include "core/bytes.h"
#include "planner/arena.h"
#include "planner/chunk_schedule.h"

namespace denoise::planner {

/// The schedule of a batch. The first `high_memory_chunk_count` chunks follow `high_memory`, and
/// the others follow `low_memory`, which retains fewer tensors.
struct ExecutionSchedule {
  int slice_count = 0;
  int chunk_size = 1;  // in slices; the last chunk may be smaller
  int high_memory_chunk_count = 0;
  ChunkSchedule high_memory;
  ChunkSchedule low_memory;
  std::vector<Bytes> slice_bytes;  // per fused op: one slice of its output, or of its gradient

  [[nodiscard]] int get_chunk_count() const {
    return static_cast<int>(ceil_div(slice_count, chunk_size));
  }

  [[nodiscard]] const ChunkSchedule& get_chunk_schedule(int chunk_index) const {
    return chunk_index < high_memory_chunk_count ? high_memory : low_memory;
  }
};

/// Receives the actions of a schedule in execution order. The default methods do nothing.
class Executor {
 public:
  virtual ~Executor() = default;

  /// `tensor_offsets` maps a tensor ID to the arena offset of that tensor for this chunk. It is
  /// negative for a tensor that is not allocated, and valid only during the call.
  virtual void execute_action(const Action& /*action*/, int /*chunk_index*/,
                              std::span<const Bytes> /*tensor_offsets*/) {}

  /// Called after all chunks have completed `phase`.
  virtual void finish_phase(const Phase& /*phase*/) {}
};

/// Assigns arena offsets and dispatches actions. Planning and execution both use it, so the planned
/// arena size is exact. Not thread-safe.
class ScheduleInterpreter {
 public:
  /// Returns the arena size that `schedule` requires.
  Bytes run_schedule(const ExecutionSchedule& schedule, Executor& executor);

 private:
  Arena arena_;
  std::vector<Bytes> tensor_offsets_;  // chunks x tensors
};

/// Returns the arena size that `schedule` requires, from a dry run.
Bytes compute_arena_bytes(const ExecutionSchedule& schedule);

}  // namespace denoise::planner
