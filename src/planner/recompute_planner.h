#pragma once

#include <optional>
#include <vector>

#include "planner/execution_schedule.h"
#include "planner/policy_search.h"

namespace denoise::planner {

/// A schedule with its memory and compute costs.
struct CostedSchedule {
  ExecutionSchedule schedule;
  Bytes arena_bytes = 0;
  double relative_cost = 1;  // 1 for a step without recomputation

  [[nodiscard]] bool has_recomputation() const { return relative_cost > 1; }
};

/// Assigns retention policies to the chunks of a batch so as to minimize recomputation under a
/// memory limit. The search is heuristic. Not thread-safe.
class RecomputePlanner {
 public:
  /// `lowered_graph` must outlive the planner.
  RecomputePlanner(const LoweredGraph& lowered_graph,
                   const std::vector<graph::Placement>& placements);

  /// Returns the lowest-cost schedule found with an arena of at most `available_bytes`, or nullopt
  /// if build_min_memory_schedule() exceeds it.
  std::optional<CostedSchedule> find_schedule(int slice_count, int chunk_size,
                                              Bytes available_bytes);

  CostedSchedule build_min_memory_schedule(int slice_count, int chunk_size);

 private:
  /// The first `high_memory_chunk_count` chunks follow `high_memory`.
  struct PolicyPair {
    const CostedPolicy* high_memory = nullptr;
    const CostedPolicy* low_memory = nullptr;
    int high_memory_chunk_count = 0;
  };

  [[nodiscard]] std::optional<PolicyPair> select_policy_pair(int slice_count, int chunk_size,
                                                             Bytes max_estimated_bytes);
  [[nodiscard]] CostedSchedule build_schedule(PolicyPair pair, int slice_count,
                                              int chunk_size) const;

  const LoweredGraph& lowered_graph_;
  std::vector<Bytes> slice_bytes_;  // per fused op
  PolicySearch policy_search_;
  bool has_refined_policies_ = false;
};

}  // namespace denoise::planner
