#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <stop_token>

#include "engine/all_reducer.h"
#include "engine/batch_reader.h"
#include "engine/forward_context.h"
#include "engine/model.h"
#include "engine/options.h"
#include "planner/memory_plan.h"

namespace denoise::engine {

/// One implementation of the Engine's calls, without validation or retries. The contracts are those
/// in engine.h. Not thread-safe.
class Runner {
 public:
  virtual ~Runner() = default;

  /// Returns the loss, and multiplies the gradients by the scalar `loss_scale`.
  virtual at::Tensor train_step(const at::Tensor& inputs, const at::Tensor& targets,
                                const at::Tensor& loss_scale) = 0;
  virtual at::Tensor train_step(const BatchReader& reader, const at::Tensor& loss_scale) = 0;
  virtual ForwardResult forward(const at::Tensor& input, ForwardOptions options) = 0;
  virtual at::Tensor backward(const ForwardContext& context, const at::Tensor& grad_output) = 0;
  virtual at::Tensor run_inference(const at::Tensor& inputs) = 0;

  /// The memory that ForwardOptions::spare_bytes has added to the plan's.
  [[nodiscard]] virtual Bytes get_added_bytes() const { return 0; }
};

/// Plain autograd on the full batch, in fp32. `model` must outlive the runner.
std::unique_ptr<Runner> create_autograd_runner(Model& model, Loss loss);

struct PlannedRunnerOptions {
  Loss loss = Loss::kMse;
  planner::Target target;
  planner::Workload workload;
  planner::MemoryPlan plan;
  /// Required on several ranks. The loss and the BatchNorm results are then those of the global
  /// batch, and the other gradients are this rank's partial sums.
  AllReducer* all_reducer = nullptr;
  std::stop_token stop_token{};
  std::function<void()> check_interrupt{};  // as in EngineOptions
};

/// Executes a memory plan. Allocates the plan's buffer immediately, or throws MemoryError. `model`
/// and `options.all_reducer` must outlive the runner.
std::unique_ptr<Runner> create_planned_runner(Model& model, PlannedRunnerOptions options);

}  // namespace denoise::engine
