#pragma once

// The actions of a step on one chunk (micro-batch) of slices. BatchNorm reduces over the full
// batch in the forward and in the backward pass, so a step is divided into phases, and all chunks
// complete a phase before any starts the next. Between phases, a chunk retains some tensors and
// recomputes the others.

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/fusion.h"

namespace denoise::planner {

// Each fused op has two tensors: its stored output y, and the gradient with respect to y. The
// caller owns both tensors of fused op 0, the input, so no action allocates or releases them.
constexpr int get_output_id(int op_index) { return 2 * op_index; }
constexpr int get_gradient_id(int op_index) { return 2 * op_index + 1; }
constexpr int get_op_index(int tensor_id) { return tensor_id / 2; }

/// How a backward action updates the gradient of one input.
enum class GradientMode : uint8_t { kSkip, kOverwrite, kAccumulate };

struct Action {
  enum class Kind : uint8_t { kForward, kLoss, kBackward };

  Kind kind = Kind::kForward;
  int op_index = 0;

  /// Whether the action contributes to BatchNorm sums, the loss value or parameter gradients.
  /// False for a recomputation.
  bool accumulates = false;
  /// For kBackward: whether no earlier action has read this allocation of the op's gradient.
  bool is_first_gradient_read = false;

  /// For kBackward, one per input. If the graph's input requires a gradient, the first accumulating
  /// action that reads it has kOverwrite, later ones kAccumulate, and recomputations kSkip.
  /// Tiles overlap in that gradient, so their executor must accumulate in both modes.
  std::vector<GradientMode> gradient_modes;

  std::vector<int> allocated_tensor_ids;  // allocated before the action
  std::vector<int> released_tensor_ids;   // released after it
};

struct Phase {
  std::vector<Action> actions;

  /// The tensors that outlive the phase, if it releases none from an earlier phase. They are
  /// allocated at its start and contiguously across chunks, which limits fragmentation.
  std::vector<int> preallocated_tensor_ids;

  /// The fused op whose BatchNorm sums the phase completes, or the one with `ends_forward_pass`;
  /// 0 for none.
  int norm_op_index = 0;
  bool is_backward = false;  // whether those are the sums of the backward pass
};

using ChunkSchedule = std::vector<Phase>;

using TensorMask = std::vector<bool>;  // by tensor ID

/// The tensors that a chunk retains instead of recomputing them.
struct RetentionPolicy {
  /// Per phase, the tensors that may remain allocated after it. If empty, none may.
  std::vector<TensorMask> masks{};
  /// Within a backward phase, the number of checkpoints (checkpoints.h). If empty, each output
  /// remains allocated until its last use in the phase.
  std::optional<int> checkpoint_count{};
};

/// Two consecutive phases that use a tensor. It is recomputed unless it is retained in between.
struct ReuseInterval {
  int tensor_id = 0;
  int begin_index = 0;
  int end_index = 0;
  bool is_retained = false;
};

/// The phases of a training step, without actions.
ChunkSchedule list_training_phases(const std::vector<graph::FusedOp>& fused_ops);

/// All schedules of a graph have the same phases and accumulate each action in the same phase.
/// Sums are therefore accumulated in slice order, and results are bitwise independent of `policy`.
/// Appends to `reuse_intervals` unless it is null.
ChunkSchedule build_training_schedule(const std::vector<graph::FusedOp>& fused_ops,
                                      const RetentionPolicy& policy,
                                      std::vector<ReuseInterval>* reuse_intervals = nullptr);

/// One forward pass. The output remains allocated.
ChunkSchedule build_inference_schedule(const std::vector<graph::FusedOp>& fused_ops);

}  // namespace denoise::planner
