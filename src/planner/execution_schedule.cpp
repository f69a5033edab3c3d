#include "planner/execution_schedule.h"

#include <algorithm>
#include <utility>

#include "kernels/kernel.h"

namespace denoise::planner {
namespace {

constexpr Bytes kUnallocated = -1;

Bytes compute_tensor_bytes(const ExecutionSchedule& schedule, int chunk_index, int tensor_id) {
  const int slice_count =
      std::min(schedule.chunk_size, schedule.slice_count - chunk_index * schedule.chunk_size);
  return round_up(schedule.slice_bytes[get_op_index(tensor_id)] * slice_count, kernels::kAlignment);
}

bool retains_tensors(const ChunkSchedule& chunk_schedule) {
  return std::ranges::any_of(chunk_schedule, [](const Phase& phase) {
    int64_t live_count = 0;
    for (const Action& action : phase.actions) {
      live_count +=
          std::ssize(action.allocated_tensor_ids) - std::ssize(action.released_tensor_ids);
    }
    return live_count != 0;
  });
}

}  // namespace

Bytes ScheduleInterpreter::run_schedule(const ExecutionSchedule& schedule, Executor& executor) {
  const size_t tensor_count = 2 * schedule.slice_bytes.size();
  const int chunk_count = schedule.get_chunk_count();
  arena_.reset();
  // Chunks that retain no tensors use one row of offsets in turn.
  const int last_row_index =
      retains_tensors(schedule.low_memory) ? chunk_count - 1 : schedule.high_memory_chunk_count;
  tensor_offsets_.assign((last_row_index + 1) * tensor_count, kUnallocated);
  const auto get_offsets = [&](int chunk_index) {
    return std::span(tensor_offsets_)
        .subspan(std::min(chunk_index, last_row_index) * tensor_count, tensor_count);
  };
  const auto allocate_tensor = [&](int chunk_index, int tensor_id) {
    Bytes& offset = get_offsets(chunk_index)[tensor_id];
    if (offset != kUnallocated) return;
    offset = arena_.allocate(compute_tensor_bytes(schedule, chunk_index, tensor_id));
  };
  const auto release_tensor = [&](int chunk_index, int tensor_id) {
    arena_.release(std::exchange(get_offsets(chunk_index)[tensor_id], kUnallocated),
                   compute_tensor_bytes(schedule, chunk_index, tensor_id));
  };
  const auto preallocate_tensors = [&](size_t phase_index, int begin_index, int end_index) {
    if (begin_index == end_index) return;
    const Phase& phase = schedule.get_chunk_schedule(begin_index)[phase_index];
    for (const int tensor_id : phase.preallocated_tensor_ids) {
      for (int chunk_index = begin_index; chunk_index < end_index; ++chunk_index) {
        allocate_tensor(chunk_index, tensor_id);
      }
    }
  };

  const ChunkSchedule& first_chunk_schedule = schedule.get_chunk_schedule(0);
  for (size_t phase_index = 0; phase_index < first_chunk_schedule.size(); ++phase_index) {
    preallocate_tensors(phase_index, 0, schedule.high_memory_chunk_count);
    for (int chunk_index = 0; chunk_index < chunk_count; ++chunk_index) {
      if (chunk_index == schedule.high_memory_chunk_count) {
        preallocate_tensors(phase_index, chunk_index, chunk_count);
      }
      for (const Action& action : schedule.get_chunk_schedule(chunk_index)[phase_index].actions) {
        for (const int tensor_id : action.allocated_tensor_ids) {
          allocate_tensor(chunk_index, tensor_id);
        }
        executor.execute_action(action, chunk_index, get_offsets(chunk_index));
        for (const int tensor_id : action.released_tensor_ids) {
          release_tensor(chunk_index, tensor_id);
        }
      }
    }
    executor.finish_phase(first_chunk_schedule[phase_index]);
  }
  return arena_.get_peak_bytes();
}

Bytes compute_arena_bytes(const ExecutionSchedule& schedule) {
  Executor no_op_executor;
  // Full chunks that retain no tensors leave the arena unchanged, so one represents all of them.
  const int repeated_chunk_count =
      schedule.slice_count / schedule.chunk_size - schedule.high_memory_chunk_count - 1;
  if (repeated_chunk_count <= 0 || retains_tensors(schedule.low_memory)) {
    return ScheduleInterpreter().run_schedule(schedule, no_op_executor);
  }
  ExecutionSchedule reduced_schedule = schedule;
  reduced_schedule.slice_count -= repeated_chunk_count * schedule.chunk_size;
  return ScheduleInterpreter().run_schedule(reduced_schedule, no_op_executor);
}

}  // namespace denoise::planner
