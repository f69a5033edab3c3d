#include "planner/recompute_planner.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace denoise::planner {
namespace {

constexpr int kMaxDryRunCount = 10;
constexpr int64_t kMaxDryRunActionCount = 3'000'000;  // ends the search once a schedule fits

}  // namespace

RecomputePlanner::RecomputePlanner(const LoweredGraph& lowered_graph,
                                   const std::vector<graph::Placement>& placements)
    : lowered_graph_(lowered_graph),
      slice_bytes_(lowered_graph.compute_slice_bytes(placements)),
      policy_search_(lowered_graph, placements) {}

std::optional<CostedSchedule> RecomputePlanner::find_schedule(int slice_count, int chunk_size,
                                                              Bytes available_bytes) {
  const auto chunk_count = static_cast<int>(ceil_div(slice_count, chunk_size));
  const CostedPolicy& full_retention = policy_search_.get_full_retention();
  if (full_retention.estimate_arena_bytes(slice_count, chunk_size) <= available_bytes) {
    CostedSchedule schedule =
        build_schedule({&full_retention, &full_retention, chunk_count}, slice_count, chunk_size);
    if (schedule.arena_bytes <= available_bytes) return schedule;
  }
  CostedSchedule best_schedule = build_min_memory_schedule(slice_count, chunk_size);
  if (best_schedule.arena_bytes > available_bytes) return std::nullopt;
  if (!std::exchange(has_refined_policies_, true)) {
    policy_search_.refine_policies(slice_count, chunk_size, available_bytes);
  }

  // The estimate ignores fragmentation, so search its limit and measure each candidate with a dry
  // run. The limit decreases in doubling steps until a candidate fits, and is then bisected.
  Bytes limit_bytes = available_bytes;
  Bytes feasible_limit_bytes = 0;
  Bytes infeasible_limit_bytes = available_bytes;
  Bytes step_bytes = available_bytes / 64;
  int64_t action_count = 0;
  for (int run_index = 0; run_index < kMaxDryRunCount; ++run_index) {
    const std::optional<PolicyPair> pair = select_policy_pair(slice_count, chunk_size, limit_bytes);
    bool is_feasible = true;
    if (pair) {
      CostedSchedule candidate = build_schedule(*pair, slice_count, chunk_size);
      action_count +=
          chunk_count * std::max(pair->high_memory->action_count, pair->low_memory->action_count);
      is_feasible = candidate.arena_bytes <= available_bytes;
      step_bytes = std::max(2 * step_bytes, candidate.arena_bytes - available_bytes);
      if (is_feasible && candidate.relative_cost < best_schedule.relative_cost) {
        best_schedule = std::move(candidate);
      }
    }
    (is_feasible ? feasible_limit_bytes : infeasible_limit_bytes) = limit_bytes;
    if (feasible_limit_bytes == infeasible_limit_bytes) break;
    if (feasible_limit_bytes > 0 && action_count > kMaxDryRunActionCount) break;
    const Bytes midpoint_bytes = (feasible_limit_bytes + infeasible_limit_bytes) / 2;
    limit_bytes = feasible_limit_bytes > 0 ? midpoint_bytes
                                           : std::max(midpoint_bytes, limit_bytes - step_bytes);
  }
  return best_schedule;
}

CostedSchedule RecomputePlanner::build_min_memory_schedule(int slice_count, int chunk_size) {
  const CostedPolicy& policy = *std::ranges::min_element(
      policy_search_.get_policies(), {}, [&](const CostedPolicy& candidate) {
        return std::pair(candidate.estimate_arena_bytes(slice_count, chunk_size), candidate.cost);
      });
  return build_schedule({&policy, &policy, 0}, slice_count, chunk_size);
}

/// Returns the lowest-cost pair whose estimated arena is at most `max_estimated_bytes`.
std::optional<RecomputePlanner::PolicyPair> RecomputePlanner::select_policy_pair(
    int slice_count, int chunk_size, Bytes max_estimated_bytes) {
  const int64_t chunk_count = ceil_div(slice_count, chunk_size);
  const std::vector<CostedPolicy>& policies = policy_search_.get_policies();
  std::optional<PolicyPair> best_pair;
  double best_cost = std::numeric_limits<double>::infinity();
  for (const CostedPolicy& low_memory : policies) {
    for (const CostedPolicy& high_memory : policies) {
      const Bytes remaining_bytes =
          max_estimated_bytes - low_memory.retained_bytes * slice_count -
          std::max(low_memory.transient_bytes, high_memory.transient_bytes) * chunk_size;
      const Bytes added_chunk_bytes =
          (high_memory.retained_bytes - low_memory.retained_bytes) * chunk_size;
      if (remaining_bytes < 0 || (added_chunk_bytes <= 0 && &high_memory != &low_memory)) continue;
      const int64_t high_memory_chunk_count =
          added_chunk_bytes > 0 ? std::min(chunk_count, remaining_bytes / added_chunk_bytes) : 0;
      const double cost =
          static_cast<double>(high_memory_chunk_count) * high_memory.cost +
          static_cast<double>(chunk_count - high_memory_chunk_count) * low_memory.cost;
      if (cost >= best_cost) continue;
      best_cost = cost;
      best_pair = {&high_memory, &low_memory, static_cast<int>(high_memory_chunk_count)};
    }
  }
  return best_pair;
}

CostedSchedule RecomputePlanner::build_schedule(PolicyPair pair, int slice_count,
                                                int chunk_size) const {
  CostedSchedule result;
  ExecutionSchedule& schedule = result.schedule;
  schedule.slice_count = slice_count;
  schedule.chunk_size = chunk_size;
  schedule.high_memory_chunk_count = pair.high_memory_chunk_count;
  schedule.slice_bytes = slice_bytes_;
  if (pair.high_memory_chunk_count > 0) {
    schedule.high_memory =
        build_training_schedule(lowered_graph_.fused_ops, pair.high_memory->policy);
  }
  if (pair.high_memory_chunk_count < schedule.get_chunk_count()) {
    schedule.low_memory =
        build_training_schedule(lowered_graph_.fused_ops, pair.low_memory->policy);
  }
  result.arena_bytes = compute_arena_bytes(schedule);
  const double high_memory_fraction =
      std::min(1.0, static_cast<double>(pair.high_memory_chunk_count) * chunk_size / slice_count);
  result.relative_cost = (high_memory_fraction * pair.high_memory->cost +
                          (1 - high_memory_fraction) * pair.low_memory->cost) /
                         policy_search_.get_full_retention().cost;
  return result;
}

}  // namespace denoise::planner
