#include "planner/chunk_schedule.h"

#include <algorithm>
#include <utility>

#include "planner/checkpoints.h"

namespace denoise::planner {
namespace {

using graph::FusedOp;
using graph::OpInput;

class ScheduleBuilder {
 public:
  explicit ScheduleBuilder(const std::vector<FusedOp>& fused_ops)
      : fused_ops_(fused_ops),
        last_op_index_(static_cast<int>(fused_ops.size()) - 1),
        tensors_(2 * fused_ops.size()) {}

  ChunkSchedule build_training(const RetentionPolicy& policy,
                               std::vector<ReuseInterval>* reuse_intervals) && {
    reuse_intervals_ = reuse_intervals;
    if (policy.checkpoint_count) checkpoint_selector_.emplace(fused_ops_, *policy.checkpoint_count);
    int max_backward_op_index = last_op_index_;
    const ChunkSchedule phases = list_training_phases(fused_ops_);
    for (const Phase& phase : phases) {
      const bool is_last_phase = schedule_.size() + 1 == phases.size();
      is_retained_ = is_last_phase || policy.masks.empty() ? TensorMask(tensors_.size())
                                                           : policy.masks[schedule_.size()];
      schedule_.push_back(phase);
      if (phase.is_backward) {
        append_backward_actions(phase.norm_op_index + 1, max_backward_op_index);
        max_backward_op_index = phase.norm_op_index;
      } else {
        append_forward_actions({phase.norm_op_index});
        schedule_.back().actions.back().accumulates = true;
      }
      release_unretained_tensors();
    }
    return std::move(schedule_);
  }

  ChunkSchedule build_inference() && {
    schedule_.emplace_back();
    append_forward_actions({last_op_index_});
    is_retained_.resize(tensors_.size());
    is_retained_[get_output_id(last_op_index_)] = true;
    release_unretained_tensors();
    return std::move(schedule_);
  }

 private:
  static constexpr int kUnused = -1;

  struct TensorState {
    bool is_live = false;
    int last_phase_index = kUnused;  // of the last action that uses the tensor or could write it
    size_t last_action_index = 0;
    bool has_accumulated_consumer = false;  // for a gradient
    bool was_read = false;                  // for a gradient, since its allocation
  };

  [[nodiscard]] bool has_norm(int op_index) const {
    return fused_ops_[op_index].norm_node_index.has_value();
  }

  /// The ops in the inclusive range accumulate. All other actions recompute their dependencies.
  void append_backward_actions(int min_op_index, int max_op_index) {
    const auto is_accumulating = [&](int op_index) {
      return op_index >= min_op_index && op_index <= max_op_index &&
             fused_ops_[op_index].requires_grad;
    };
    // A required gradient that is not live is computed by the backward passes of all consumers.
    std::vector<bool> computes_gradient(fused_ops_.size());
    std::vector<int> backward_op_indices;
    for (int op_index = min_op_index; op_index <= last_op_index_; ++op_index) {
      const auto needs_input_gradient = [&](const OpInput& input) {
        return computes_gradient[input.producer_index];
      };
      if (is_accumulating(op_index) ||
          std::ranges::any_of(fused_ops_[op_index].inputs, needs_input_gradient)) {
        computes_gradient[op_index] = !tensors_[get_gradient_id(op_index)].is_live;
        backward_op_indices.push_back(op_index);
      }
    }
    std::ranges::reverse(backward_op_indices);
    for (const int op_index : backward_op_indices) {
      const bool runs_loss = op_index == last_op_index_ && computes_gradient[op_index];
      compute_backward_operands(op_index, runs_loss || has_norm(op_index));
      if (runs_loss) {
        append_action(Action::Kind::kLoss, op_index, is_accumulating(op_index));
        record_use(get_output_id(op_index));
        record_use(get_gradient_id(op_index));
      }
      append_backward_action(op_index, is_accumulating(op_index), computes_gradient);
    }
  }

  /// With checkpointing, releases the intermediate results that are not part of a checkpoint.
  void compute_backward_operands(int op_index, bool needs_output) {
    std::vector<int> operand_indices;
    if (needs_output) operand_indices.push_back(op_index);
    for (const OpInput& input : fused_ops_[op_index].inputs) {
      operand_indices.push_back(input.producer_index);
    }
    const std::vector<int> computed_indices = append_forward_actions(operand_indices);
    if (!checkpoint_selector_ || computed_indices.empty()) return;
    const std::vector<int> checkpoints = checkpoint_selector_->list_checkpoints(op_index);
    for (const int computed_index : computed_indices) {
      if (!is_retained_[get_output_id(computed_index)] &&
          std::ranges::count(operand_indices, computed_index) == 0 &&
          !checkpoint_selector_->is_output_stored(computed_index, checkpoints, op_index)) {
        release_after_last_use(get_output_id(computed_index));
      }
    }
  }

  /// Computes the outputs of `pending_indices` and their transitive dependencies, unless they are
  /// live. Returns the ops that it runs.
  std::vector<int> append_forward_actions(std::vector<int> pending_indices) {
    std::vector<int> missing_indices;
    while (!pending_indices.empty()) {
      const int op_index = pending_indices.back();
      pending_indices.pop_back();
      if (op_index == 0 || tensors_[get_output_id(op_index)].is_live || is_queued_[op_index]) {
        continue;
      }
      is_queued_[op_index] = true;
      missing_indices.push_back(op_index);
      for (const OpInput& input : fused_ops_[op_index].inputs) {
        pending_indices.push_back(input.producer_index);
      }
    }
    std::ranges::sort(missing_indices);
    for (const int op_index : missing_indices) {
      is_queued_[op_index] = false;
      append_action(Action::Kind::kForward, op_index, /*accumulates=*/false);
      for (const OpInput& input : fused_ops_[op_index].inputs) {
        record_use(get_output_id(input.producer_index));
      }
      record_use(get_output_id(op_index));
    }
    return missing_indices;
  }

  void append_backward_action(int op_index, bool accumulates,
                              const std::vector<bool>& computes_gradient) {
    Action& action = append_action(Action::Kind::kBackward, op_index, accumulates);
    record_use(get_gradient_id(op_index));
    action.is_first_gradient_read =
        !std::exchange(tensors_[get_gradient_id(op_index)].was_read, true);
    if (has_norm(op_index)) record_use(get_output_id(op_index));
    for (const OpInput& input : fused_ops_[op_index].inputs) {
      const int producer_index = input.producer_index;
      const int gradient_id = get_gradient_id(producer_index);
      TensorState& gradient = tensors_[gradient_id];
      record_use(get_output_id(producer_index));

      // A gradient that outlives its phase must contain the term of every consumer so far. That
      // of the graph's input is a result of the step, so it is always stored.
      bool stores_gradient = computes_gradient[producer_index];
      if (accumulates && fused_ops_[producer_index].requires_grad) {
        const bool is_first_term = !std::exchange(gradient.has_accumulated_consumer, true);
        stores_gradient |=
            producer_index == 0 || gradient.is_live || (is_first_term && is_retained_[gradient_id]);
        record_phase(gradient_id);
      }
      if (!stores_gradient && !(accumulates && has_norm(producer_index))) {
        action.gradient_modes.push_back(GradientMode::kSkip);
        continue;
      }
      action.gradient_modes.push_back(gradient.is_live ? GradientMode::kAccumulate
                                                       : GradientMode::kOverwrite);
      record_use(gradient_id);
      if (!stores_gradient) release_after_last_use(gradient_id);  // only its sums are needed
    }
  }

  Action& append_action(Action::Kind kind, int op_index, bool accumulates) {
    Action& action = schedule_.back().actions.emplace_back();
    action.kind = kind;
    action.op_index = op_index;
    action.accumulates = accumulates;
    return action;
  }

  void record_phase(int tensor_id) {
    TensorState& tensor = tensors_[tensor_id];
    const int phase_index = static_cast<int>(schedule_.size()) - 1;
    const int previous_index = std::exchange(tensor.last_phase_index, phase_index);
    if (reuse_intervals_ != nullptr && previous_index != kUnused && previous_index != phase_index &&
        get_op_index(tensor_id) != 0) {
      reuse_intervals_->push_back({tensor_id, previous_index, phase_index, tensor.is_live});
    }
  }

  /// Records that the last action uses a tensor, and allocates the tensor if it is not live.
  void record_use(int tensor_id) {
    record_phase(tensor_id);
    std::vector<Action>& actions = schedule_.back().actions;
    TensorState& tensor = tensors_[tensor_id];
    // The caller owns the tensors of the input; do not allocate them in the arena.
    if (!tensor.is_live && get_op_index(tensor_id) != 0) {
      actions.back().allocated_tensor_ids.push_back(tensor_id);
      tensor.was_read = false;
    }
    tensor.is_live = true;
    tensor.last_action_index = actions.size() - 1;
  }

  /// The last use may be in an earlier phase.
  void release_after_last_use(int tensor_id) {
    TensorState& tensor = tensors_[tensor_id];
    if (!std::exchange(tensor.is_live, false)) return;
    Action& last_use = schedule_[tensor.last_phase_index].actions[tensor.last_action_index];
    last_use.released_tensor_ids.push_back(tensor_id);
  }

  void release_unretained_tensors() {
    for (int tensor_id = get_output_id(1); tensor_id < std::ssize(tensors_); ++tensor_id) {
      if (tensors_[tensor_id].is_live && !is_retained_[tensor_id]) {
        release_after_last_use(tensor_id);
      }
    }
  }

  const std::vector<FusedOp>& fused_ops_;
  int last_op_index_;
  std::vector<TensorState> tensors_;  // by tensor ID
  std::vector<bool> is_queued_ = std::vector<bool>(fused_ops_.size());
  TensorMask is_retained_;  // after the current phase
  std::optional<CheckpointSelector> checkpoint_selector_;
  std::vector<ReuseInterval>* reuse_intervals_ = nullptr;
  ChunkSchedule schedule_;
};

/// Returns the tensors that `phase` allocates and does not release, or none if it releases a
/// tensor of an earlier phase.
std::vector<int> find_preallocated_tensors(const Phase& phase, size_t tensor_count) {
  TensorMask is_live(tensor_count);
  for (const Action& action : phase.actions) {
    for (const int tensor_id : action.allocated_tensor_ids) is_live[tensor_id] = true;
    for (const int tensor_id : action.released_tensor_ids) {
      if (!is_live[tensor_id]) return {};
      is_live[tensor_id] = false;
    }
  }
  // A tensor that is allocated more than once in the phase cannot be allocated at its start.
  for (const Action& action : phase.actions) {
    for (const int tensor_id : action.released_tensor_ids) is_live[tensor_id] = false;
  }
  std::vector<int> tensor_ids;
  for (const Action& action : phase.actions) {
    std::ranges::copy_if(action.allocated_tensor_ids, std::back_inserter(tensor_ids),
                         [&](int tensor_id) { return is_live[tensor_id]; });
  }
  return tensor_ids;
}

}  // namespace

ChunkSchedule list_training_phases(const std::vector<FusedOp>& fused_ops) {
  ChunkSchedule phases;
  for (int op_index = 1; op_index < std::ssize(fused_ops); ++op_index) {
    if (fused_ops[op_index].norm_node_index) phases.emplace_back().norm_op_index = op_index;
  }
  const size_t norm_count = phases.size();
  if (fused_ops.back().ends_forward_pass) {
    phases.emplace_back().norm_op_index = static_cast<int>(fused_ops.size()) - 1;
  }
  for (size_t forward_index = norm_count; forward_index > 0; --forward_index) {
    phases.push_back({{}, {}, phases[forward_index - 1].norm_op_index, /*is_backward=*/true});
  }
  phases.emplace_back().is_backward = true;
  return phases;
}

ChunkSchedule build_training_schedule(const std::vector<FusedOp>& fused_ops,
                                      const RetentionPolicy& policy,
                                      std::vector<ReuseInterval>* reuse_intervals) {
  ChunkSchedule schedule = ScheduleBuilder(fused_ops).build_training(policy, reuse_intervals);
  for (Phase& phase : schedule) {
    phase.preallocated_tensor_ids = find_preallocated_tensors(phase, 2 * fused_ops.size());
  }
  return schedule;
}

ChunkSchedule build_inference_schedule(const std::vector<FusedOp>& fused_ops) {
  return ScheduleBuilder(fused_ops).build_inference();
}

}  // namespace denoise::planner
