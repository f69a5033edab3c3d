#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <optional>
#include <stop_token>

#include "core/bytes.h"
#include "distributed/communicator.h"
#include "engine/batch_reader.h"
#include "engine/forward_context.h"
#include "engine/model.h"
#include "engine/options.h"
#include "planner/workload.h"

namespace denoise::planner {
struct MemoryPlan;
}

namespace denoise::engine {

/// Scalars on the model's device, valid until the next step. Reading one synchronizes the device.
struct StepResult {
  at::Tensor loss;      // fp32, the mean over the global batch
  at::Tensor overflow;  // 1 if the optimizer must skip this step; undefined unless fp16 is used
};

/// Executes a model within a memory budget.
///
/// Images are fp32, slices x channels x height x width, on the host or on the model's device. A
/// training batch has the workload's extent and at most its batch size. If an allocation fails, the
/// call replans with a smaller budget and retries. Once a stop is requested, a call throws
/// Cancelled before its next kernel. A call that throws modifies nothing except the gradients.
///
/// On several ranks, the constructor, train_step, forward and backward are collectives: each rank
/// passes its shard, which may be empty, and receives the results of the global batch.
///
/// Not thread-safe. Engines of different models may run concurrently.
class Engine {
 public:
  /// Plans the memory and logs a summary. Throws MemoryError if no plan fits the budget. `model`
  /// and `communicator` must outlive the engine.
  Engine(Model& model, const EngineOptions& options, const planner::Workload& workload,
         distributed::Communicator& communicator, std::stop_token stop_token = {});
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  /// Fuses forward, EngineOptions::loss and backward. Overwrites the model's gradients and updates
  /// the running statistics. Asynchronous on a GPU with one rank. `global_batch_size` is required
  /// on several ranks.
  StepResult train_step(const at::Tensor& inputs, const at::Tensor& targets,
                        std::optional<int> global_batch_size = std::nullopt);

  /// Like train_step on tensors, for a workload with `is_batch_streamed`. Reads at most
  /// planner::get_max_chunk_size() slices at a time, except with ExecutionMode::kAutograd.
  StepResult train_step(const BatchReader& reader,
                        std::optional<int> global_batch_size = std::nullopt);

  /// A forward pass in training mode, which updates the running statistics. Replans if the
  /// workload lacks `has_separate_backward`, or an `input_requires_grad` that `options` has.
  ForwardResult forward(const at::Tensor& input, ForwardOptions options = {});

  /// Overwrites the model's gradients, given the gradient of a loss with respect to the output.
  /// Returns the gradient with respect to the input, on the model's device; it is undefined unless
  /// ForwardOptions::input_requires_grad was set. An fp16 overflow yields non-finite gradients.
  at::Tensor backward(const ForwardContext& context, const at::Tensor& grad_output);

  /// A forward pass in evaluation mode, for any slice count and extent; large images are tiled.
  /// The result is on the device of `inputs`.
  at::Tensor run_inference(const at::Tensor& inputs);

  /// The state beyond the model that an exact resume requires: the fp16 loss scale.
  [[nodiscard]] NamedTensors get_state() const;
  void load_state(const NamedTensors& state);

  /// The current plan; empty for ExecutionMode::kAutograd.
  [[nodiscard]] const planner::MemoryPlan& get_plan() const;

  /// The working set and the arenas added to it; 0 before the first call.
  [[nodiscard]] Bytes get_resident_bytes() const;

  /// Frees that memory until the next call. The plan and all forward contexts remain valid.
  void release_memory();

  /// The peak memory of the process on the model's device.
  [[nodiscard]] Bytes get_planned_peak_bytes() const;
  [[nodiscard]] Bytes measure_peak_bytes() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace denoise::engine
