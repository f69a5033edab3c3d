#include "planner/checkpoints.h"

#include <algorithm>

namespace denoise::planner {
namespace {

/// The number of ops before the first checkpoint that minimizes the recomputation of a chain.
/// s checkpoints and r forward passes per op reverse up to C(s + r, s) ops.
int compute_first_segment_length(int op_count, int checkpoint_count) {
  double max_op_count = 1;  // for r, r - 1 and r - 2 passes
  double previous_max_op_count = 0;
  double second_previous_max_op_count = 0;
  for (int pass_count = 1; max_op_count < op_count; ++pass_count) {
    second_previous_max_op_count = previous_max_op_count;
    previous_max_op_count = max_op_count;
    max_op_count = max_op_count * (checkpoint_count + pass_count) / pass_count;
  }
  const double max_remaining_length = max_op_count - previous_max_op_count;
  return static_cast<int>(
      std::max({1.0, second_previous_max_op_count, op_count - max_remaining_length}));
}

}  // namespace

CheckpointSelector::CheckpointSelector(const std::vector<graph::FusedOp>& fused_ops,
                                       int checkpoint_count)
    : checkpoint_count_(checkpoint_count), consumers_(fused_ops.size()) {
  for (int op_index = 1; op_index < std::ssize(fused_ops); ++op_index) {
    for (const graph::OpInput& input : fused_ops[op_index].inputs) {
      consumers_[input.producer_index].push_back(op_index);
    }
  }
}

std::vector<int> CheckpointSelector::list_checkpoints(int backward_op_index) const {
  std::vector<int> checkpoints;
  int begin_index = 0;  // the segment (begin_index, end_index] contains backward_op_index
  int end_index = static_cast<int>(consumers_.size()) - 1;
  for (int free_checkpoint_count = checkpoint_count_;
       free_checkpoint_count > 0 && end_index - begin_index > 1;) {
    const int split_index =
        begin_index + compute_first_segment_length(end_index - begin_index, free_checkpoint_count);
    if (backward_op_index <= split_index) {
      end_index = split_index;
    } else {
      checkpoints.push_back(split_index);
      begin_index = split_index;
      --free_checkpoint_count;
    }
  }
  return checkpoints;
}

bool CheckpointSelector::is_output_stored(int op_index, const std::vector<int>& checkpoints,
                                          int backward_op_index) const {
  const auto checkpoint = std::ranges::lower_bound(checkpoints, op_index);
  if (checkpoint == checkpoints.end()) return false;
  const auto consumer = std::ranges::upper_bound(consumers_[op_index], *checkpoint);
  return consumer != consumers_[op_index].end() && *consumer <= backward_op_index;
}

}  // namespace denoise::planner
