#pragma once

// Binomial gradient checkpointing (Griewank's "revolve") over the topological order of fused ops.

#include <vector>

#include "graph/fusion.h"

namespace denoise::planner {

/// A checkpoint after op m stores every output up to m that a later op reads. Const members are
/// thread-safe.
class CheckpointSelector {
 public:
  CheckpointSelector(const std::vector<graph::FusedOp>& fused_ops, int checkpoint_count);

  /// The ascending op indices of the checkpoints that exist when the backward pass reaches
  /// `backward_op_index`.
  [[nodiscard]] std::vector<int> list_checkpoints(int backward_op_index) const;

  /// Whether one of `checkpoints` stores the output of `op_index` for a consumer up to
  /// `backward_op_index`.
  [[nodiscard]] bool is_output_stored(int op_index, const std::vector<int>& checkpoints,
                                      int backward_op_index) const;

 private:
  int checkpoint_count_;
  std::vector<std::vector<int>> consumers_;  // per fused op, ascending
};

}  // namespace denoise::planner
