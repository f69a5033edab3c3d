#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/all_reducer.h"
#include "engine/parameter_binding.h"
#include "kernels/backend.h"
#include "planner/execution_schedule.h"
#include "planner/lowered_graph.h"
#include "planner/scratch_requirements.h"

namespace denoise::engine {

/// The part of a training schedule to execute.
enum class PassKind : uint8_t {
  kForwardAndBackward,
  // The others require Workload::has_separate_backward.
  kForward,
  kBackward,              // from the binding's BatchNorm sums and the arena that kForward left
  kRecomputeAndBackward,  // from those sums alone
};

/// The graph's output for one chunk: fp32, channels-last, in the arena.
struct OutputChunk {
  int first_slice_index = 0;
  int slice_count = 0;
  Rect region;  // a tile with its output halo, or the full slice
  float* output = nullptr;
  float* gradient = nullptr;  // to be written by the callback; null in a kForward pass
  bool is_recomputation = false;
  Rect interior{};  // `region` without the output halo
};

/// One execution of a schedule. Pointers refer to fp32, channels-last device memory.
struct PassArguments {
  PassKind kind = PassKind::kForwardAndBackward;
  /// Returns the graph's input for consecutive slices, valid until the next call.
  std::function<const float*(int first_index, int slice_count)> get_inputs;

  int slice_count = 0;                                // at most the schedule's
  std::function<void(const OutputChunk&)> on_output;  // at the output, or for each loss action
  float* input_gradient = nullptr;                    // optional; must be zero-initialized
  AllReducer* all_reducer = nullptr;                  // required on several ranks
  std::span<const Rect> tiles{};                      // of a tiled training schedule
  int output_halo = 0;         // of each tile; at most that of the planned workload
  std::byte* arena = nullptr;  // null: the one in load_weights()'s buffer
};

/// Owns the kernels of a lowered graph, and translates a schedule's actions into calls to them.
/// Not thread-safe.
class KernelExecutor final : private planner::Executor {
 public:
  /// The three references must outlive the executor. `check_interrupt` is called before each
  /// kernel, and may throw.
  KernelExecutor(const planner::LoweredGraph& lowered_graph, ParameterBinding& binding,
                 kernels::Backend& backend, std::function<void()> check_interrupt);

  /// Partitions `buffer` into kernel states, workspace and arena, and loads the current weights.
  void load_weights(std::byte* buffer, const planner::ScratchRequirements& scratch);

  void run_pass(const planner::ExecutionSchedule& schedule,
                const std::vector<graph::Placement>& placements, PassArguments arguments);

  /// The graph's fp32 output in the arena, after an inference schedule.
  [[nodiscard]] void* get_output() const { return output_; }

  /// Writes the convolutions' accumulated gradients to the model.
  void store_gradients();

 private:
  /// The slices of one chunk, and the arena offsets of its tensors.
  struct Chunk {
    int first_slice_index = 0;
    int slice_count = 0;
    std::span<const Bytes> tensor_offsets;
  };

  void execute_action(const planner::Action& action, int chunk_index,
                      std::span<const Bytes> tensor_offsets) override;
  void finish_phase(const planner::Phase& phase) override;

  /// Sets `chunk_placements_` to those of the chunk's tile.
  Chunk select_chunk(int chunk_index, std::span<const Bytes> tensor_offsets);
  void emit_output(const planner::Action& action, const Chunk& chunk);
  void run_forward(const planner::Action& action, const Chunk& chunk);
  void run_backward(const planner::Action& action, const Chunk& chunk);
  void load_op_weights(int op_index);
  /// With a shared state, adds the gradients of the last backward call to the model's.
  void accumulate_op_gradients(int op_index);
  void bind_inputs(int op_index, const Chunk& chunk);
  void bind_grad_inputs(const planner::Action& action, const Chunk& chunk);

  [[nodiscard]] void* get_arena_tensor(int tensor_id, const Chunk& chunk) const;
  [[nodiscard]] float* get_input_gradient(const Chunk& chunk) const;
  [[nodiscard]] kernels::KernelMemory get_kernel_memory(int op_index) const {
    return {kernel_states_[op_index], workspace_};
  }

  const planner::LoweredGraph& lowered_graph_;
  ParameterBinding& binding_;
  kernels::Backend& backend_;
  std::function<void()> check_interrupt_;
  std::vector<std::unique_ptr<kernels::Kernel>> kernels_;  // per fused op
  std::vector<std::byte*> kernel_states_;
  bool is_state_shared_ = false;
  std::span<std::byte> workspace_;
  std::byte* arena_ = nullptr;
  void* output_ = nullptr;

  // Valid during run_pass.
  const planner::ExecutionSchedule* schedule_ = nullptr;
  const std::vector<graph::Placement>* pass_placements_ = nullptr;
  const std::vector<graph::Placement>* chunk_placements_ = nullptr;
  std::vector<graph::Placement> tile_placements_;
  std::optional<int> tile_index_;  // of `tile_placements_`
  PassArguments arguments_;
  bool is_phase_skipped_ = false;

  // Reused between actions to avoid allocations.
  planner::ScheduleInterpreter interpreter_;
  std::vector<kernels::KernelInput> inputs_;
  std::vector<kernels::GradInput> grad_inputs_;
};

}  // namespace denoise::engine
