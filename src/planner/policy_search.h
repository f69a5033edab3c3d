#pragma once

#include <cstdint>
#include <vector>

#include "core/bytes.h"
#include "planner/chunk_schedule.h"
#include "planner/lowered_graph.h"

namespace denoise::planner {

/// A retention policy and its costs for one slice.
struct CostedPolicy {
  RetentionPolicy policy;
  double cost = 0;            // in FLOP equivalents
  Bytes retained_bytes = 0;   // the maximum between two phases
  Bytes transient_bytes = 0;  // by which the maximum within a phase exceeds `retained_bytes`
  int64_t action_count = 0;

  /// The arena size without fragmentation.
  [[nodiscard]] Bytes estimate_arena_bytes(int slice_count, int chunk_size) const {
    return retained_bytes * slice_count + transient_bytes * chunk_size;
  }
};

/// Finds retention policies that are Pareto-optimal in time and memory. The results are
/// deterministic. Not thread-safe.
class PolicySearch {
 public:
  /// `lowered_graph` must outlive the search.
  PolicySearch(const LoweredGraph& lowered_graph, const std::vector<graph::Placement>& placements);

  [[nodiscard]] const CostedPolicy& get_full_retention() const { return full_retention_; }

  /// The first call evaluates binomial checkpointing for a range of checkpoint counts, and greedy
  /// eviction for a small graph.
  const std::vector<CostedPolicy>& get_policies();

  /// Adds policies near a memory limit, by simulated annealing over the reuse intervals. The effort
  /// is bounded regardless of the graph's size.
  void refine_policies(int slice_count, int chunk_size, Bytes available_bytes);

 private:
  struct Evaluation : CostedPolicy {
    std::vector<Bytes> boundary_bytes;  // retained after each phase
    std::vector<ReuseInterval> reuse_intervals;
  };

  [[nodiscard]] Evaluation evaluate_policy(RetentionPolicy policy) const;
  [[nodiscard]] RetentionPolicy create_checkpoint_policy(int checkpoint_count,
                                                         bool retains_operands) const;
  void insert_greedy_policies();
  void insert_policy(const CostedPolicy& candidate);
  void anneal_policy(const CostedPolicy& initial_policy, int slice_count, int chunk_size,
                     Bytes available_bytes, int run_index);

  const std::vector<graph::FusedOp>& fused_ops_;
  ChunkSchedule phases_;            // without actions
  std::vector<Bytes> slice_bytes_;  // per fused op
  std::vector<double> op_costs_;    // per fused op, for one forward pass
  CostedPolicy full_retention_;
  std::vector<CostedPolicy> policies_;
};

}  // namespace denoise::planner
