#include "extension/module_engine.h"

#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>

#include <algorithm>
#include <vector>

#include "engine/device.h"
#include "planner/memory_plan.h"

namespace denoise::extension {
namespace {

/// An engine's tensors persist between calls, so they must not be inference tensors.
struct EngineModeGuard {
  c10::InferenceMode inference_mode{false};
  c10::NoGradGuard no_grad;
};

/// The memory that the caller's loop allocates.
std::vector<MemoryReservation> list_loop_reservations(const graph::Graph& graph,
                                                      const ModuleWorkload& workload) {
  constexpr Bytes kFloatBytes = sizeof(float);
  constexpr Bytes kInterpreterGrowthBytes = 128 * kMiB;  // mostly the imports of torch.optim
  // Training: the input, its channels-last copy and its gradient; the output, the target, two
  // temporaries of the loss and the output's gradient. Inference: the input, output and target.
  const int input_count = workload.is_training ? 3 : 1;
  const int output_count = workload.is_training ? 5 : 2;
  // Each parameter's `grad`, the term that is added to it, and Adam's two moments.
  const int parameter_copy_count = workload.is_training ? 4 : 0;
  const int channel_count = input_count * graph.get_input_channel_count() +
                            output_count * graph.get_output_channel_count();
  return {
      {"images and loss",
       kFloatBytes * channel_count * workload.batch_size * workload.extent.get_pixel_count(), true},
      {"optimizer", kFloatBytes * parameter_copy_count * graph::count_parameters(graph), true},
      {"Python modules and heap", workload.is_training ? kInterpreterGrowthBytes : 0, false}};
}

}  // namespace

ModuleEngine::ModuleEngine(const graph::Graph& graph, const engine::NamedTensors& state,
                           const at::Tensor& gradient_buffer, const ModuleWorkload& workload,
                           engine::EngineOptions options) {
  const EngineModeGuard guard;
  engine::update_thread_count();
  model_.emplace(graph, state);
  model_->get_flat_gradients().set_(gradient_buffer);
  options.is_budget_incremental = true;
  planner::Workload engine_workload;
  engine_workload.reservations = list_loop_reservations(graph, workload);
  if (workload.is_training) {
    engine_workload.batch_size = workload.batch_size;
    engine_workload.training_extent = workload.extent;
    engine_workload.input_requires_grad = workload.input_requires_grad;
    engine_workload.has_separate_backward = true;
  } else {
    engine_workload.inference_extent = workload.extent;
  }
  engine_.emplace(*model_, options, engine_workload, communicator_);
}

std::pair<at::Tensor, engine::ForwardContext> ModuleEngine::forward(
    const at::Tensor& input, bool input_requires_grad,
    const std::set<std::string>& frozen_norm_names, Bytes spare_bytes) {
  const EngineModeGuard guard;
  engine::ForwardResult result =
      engine_->forward(input, {.input_requires_grad = input_requires_grad,
                               .frozen_norm_names = frozen_norm_names,
                               .spare_bytes = spare_bytes});
  result.context.input.reset();
  return {std::move(result.output), std::move(result.context)};
}

std::pair<std::optional<at::Tensor>, engine::NamedTensors> ModuleEngine::backward(
    engine::ForwardContext context, const at::Tensor& input, const at::Tensor& grad_output) {
  const EngineModeGuard guard;
  context.input = input.detach().contiguous(at::MemoryFormat::ChannelsLast);
  const at::Tensor grad_input = engine_->backward(context, grad_output);
  return {grad_input.defined() ? std::optional(grad_input) : std::nullopt,
          model_->unflatten(model_->get_flat_gradients())};
}

at::Tensor ModuleEngine::run_inference(const at::Tensor& input) {
  const EngineModeGuard guard;
  return engine_->run_inference(input);
}

Bytes ModuleEngine::get_peak_bytes() const {
  const planner::MemoryPlan& plan = engine_->get_plan();
  return plan.get_peak_bytes() +
         std::max<Bytes>(0, get_resident_bytes() - plan.get_working_set_bytes());
}

}  // namespace denoise::extension
