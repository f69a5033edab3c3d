#include "engine/engine.h"

#include <spdlog/fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "core/error.h"
#include "diagnosis/autograd_trace.h"
#include "engine/device.h"
#include "engine/device_memory.h"
#include "engine/grad_scaler.h"
#include "engine/kernel_check.h"
#include "engine/loss.h"
#include "engine/replica_sync.h"
#include "engine/runner.h"
#include "engine/target.h"
#include "planner/plan_summary.h"
#include "platform/host_resources.h"

namespace denoise::engine {
namespace {

/// The smallest of three sizes that the graph accepts, or else the workload's extent.
Extent select_check_extent(const graph::Graph& graph, const planner::Workload& workload) {
  for (const int side : {32, 64, 128}) {
    try {
      return graph.infer_extents({side, side}).back();
    } catch (const InputError&) {
      continue;
    }
  }
  return workload.has_training() ? workload.training_extent : workload.inference_extent;
}

void check_host_memory(Bytes required_bytes, int node_rank_count) {
  const Bytes available_bytes = platform::query_available_host_bytes() / node_rank_count;
  if (required_bytes <= available_bytes) return;
  throw MemoryError(
      "data loading for the GPU requires {} of host memory, but {} is available; request more "
      "memory, or reduce `data.workers`, `train.batch_size` or `data.patch`",
      format_bytes(required_bytes), format_bytes(available_bytes));
}

/// Null for a single rank.
std::unique_ptr<AllReducer> create_all_reducer(const EngineOptions& options,
                                               const planner::Target& target,
                                               distributed::Communicator& communicator) {
  if (communicator.get_rank_count() == 1) return nullptr;
  if (options.execution_mode == ExecutionMode::kAutograd) {
    throw InputError(
        "`train.step: autograd` requires 1 rank, but the job has {}; use `planned` or `libtorch`",
        communicator.get_rank_count());
  }
  // `precision: auto` can resolve differently on each rank's GPU.
  communicator.check_equal_across_ranks(
      "fp16 loss scaling", target.dtype == graph::DType::kFloat16 ? "enabled" : "disabled");
  return std::make_unique<AllReducer>(communicator);
}

void check_images(std::string_view argument_name, const at::Tensor& images,
                  const std::vector<int64_t>& expected_shape) {
  if (images.sizes().equals(expected_shape) && images.scalar_type() == at::kFloat) return;
  throw Error("{} has shape {} and dtype {}, expected {} and Float", argument_name,
              images.sizes().vec(), c10::toString(images.scalar_type()), expected_shape);
}

}  // namespace

struct Engine::Impl {
  Impl(Model& engine_model, EngineOptions engine_options, planner::Workload engine_workload,
       distributed::Communicator& engine_communicator, std::stop_token engine_stop_token)
      : model(engine_model),
        options(std::move(engine_options)),
        workload(std::move(engine_workload)),
        communicator(engine_communicator),
        stop_token(std::move(engine_stop_token)),
        target(make_target(options, model.get_device())),
        grad_scaler(target.dtype == graph::DType::kFloat16,
                    communicator.get_rank_count() * workload.batch_size *
                        workload.training_extent.get_pixel_count(),
                    model.get_device()),
        all_reducer(create_all_reducer(options, target, communicator)),
        local_ranks(count_local_ranks(model.get_device(), communicator)) {
    add_loss_requirements(workload, options.loss, model.get_graph(), target.is_gpu);
    if (is_autograd()) {
      if (workload.has_training()) estimate_autograd_peak();
      return;
    }
    if (target.is_gpu) {
      check_host_memory(planner::compute_host_bytes(model.get_graph(), workload),
                        local_ranks.node_rank_count);
      if (!target.use_libtorch) check_kernels();
    }
    // The plan counts the parameters and their gradients separately.
    const Bytes model_bytes = 2 * static_cast<Bytes>(model.get_flat_gradients().nbytes());
    runtime_bytes = options.is_budget_incremental
                        ? estimate_growth_bytes(target)
                        : estimate_runtime_bytes(
                              target, query_allocated_bytes(model.get_device()) - model_bytes);
    update_plan(options.memory_budget);
  }

  [[nodiscard]] bool is_autograd() const {
    return options.execution_mode == ExecutionMode::kAutograd;
  }

  void estimate_autograd_peak() {
    planned_peak_bytes =
        estimate_runtime_bytes(target, query_allocated_bytes(model.get_device())) +
        diagnosis::trace_autograd(model.get_graph(), workload.training_extent, workload.batch_size)
            .peak_bytes;
    spdlog::info("memory: plain autograd ignores the budget and requires at least {}",
                 format_bytes(planned_peak_bytes));
  }

  /// Not every combination of GPU, driver and cuDNN is tested, so each one is verified at startup.
  void check_kernels() {
    const auto mismatch = find_kernel_mismatch(
        {model.get_graph(), target, true}, select_check_extent(model.get_graph(), workload),
        *create_backend(target, model.get_device()), model.get_device());
    if (!mismatch) return;
    spdlog::warn(
        "the native kernels disagree with LibTorch on this GPU ({}); falling back to LibTorch's "
        "slower operations",
        *mismatch);
    target.use_libtorch = true;
  }

  [[nodiscard]] Bytes query_max_budget() const {
    if (options.is_budget_incremental) return options.memory_budget.value();
    return query_usable_bytes(model.get_device(), local_ranks.device_rank_count);
  }

  void update_plan(std::optional<Bytes> budget_bytes) {
    const Bytes usable_bytes = query_max_budget();
    const bool is_limited_by_device = !budget_bytes || usable_bytes < *budget_bytes;
    const std::string other_processes =
        is_limited_by_device ? describe_other_processes(model.get_device()) : "";
    if (budget_bytes && is_limited_by_device) {
      spdlog::warn("only {} of the {} budget is available{}", format_bytes(usable_bytes),
                   format_bytes(*budget_bytes), other_processes);
    }
    try {
      plan = planner::plan_memory(
          model.get_graph(), target, workload,
          {is_limited_by_device ? usable_bytes : *budget_bytes, runtime_bytes});
    } catch (const MemoryError& error) {
      throw MemoryError("{}{}", error.what(), other_processes);
    }
    planned_peak_bytes = std::max(planned_peak_bytes, plan.get_peak_bytes());
    const bool has_recomputation = plan.training && plan.training->has_recomputation();
    spdlog::info("memory: {}{}", planner::summarize_plan(plan),
                 has_recomputation ? other_processes : "");
  }

  /// The new plan also serves all calls that the current one does.
  void enable_separate_backward(bool input_requires_grad) {
    const bool is_planned = workload.get_fusion_options().has_separate_backward &&
                            (workload.input_requires_grad || !input_requires_grad);
    if (is_planned || is_autograd()) return;
    const planner::Workload previous_workload = workload;
    workload.has_separate_backward = true;
    workload.input_requires_grad |= input_requires_grad;
    runner.reset();
    try {
      update_plan(plan.budget_bytes);
    } catch (const MemoryError&) {
      workload = previous_workload;
      throw;
    }
  }

  /// Returns `function(runner)`. After each allocation failure, replans with a smaller budget.
  auto run_with_retry(const auto& function) {
    while (true) {
      throw_if_cancelled(stop_token);
      try {
        if (!runner) runner = create_runner();
        return function(*runner);
      } catch (const distributed::RankFailure&) {
        throw;  // its message may describe an allocation failure on another rank
      } catch (const std::exception& error) {
        if (!is_out_of_memory(error)) throw;
        if (is_autograd()) {
          throw MemoryError("plain autograd ran out of memory; use `train.step: planned`");
        }
      }
      runner.reset();
      spdlog::warn("out of memory; replanning with a smaller budget");
      update_plan(std::min(planner::compute_retry_budget(model.get_graph(), target, workload, plan),
                           query_max_budget()));
    }
  }

  [[nodiscard]] std::unique_ptr<Runner> create_runner() const {
    if (is_autograd()) return create_autograd_runner(model, options.loss);
    return create_planned_runner(model, {options.loss, target, workload, plan, all_reducer.get(),
                                         stop_token, options.check_interrupt});
  }

  /// The valid shape of a training tensor that is closest to the slice count of `inputs`.
  [[nodiscard]] std::vector<int64_t> get_training_shape(const at::Tensor& inputs,
                                                        int channel_count) const {
    if (!workload.has_training()) throw Error("Workload::batch_size is 0, expected at least 1");
    const int64_t slice_count = std::clamp<int64_t>(inputs.dim() > 0 ? inputs.size(0) : 0,
                                                    all_reducer ? 0 : 1, workload.batch_size);
    return {slice_count, channel_count, workload.training_extent.height,
            workload.training_extent.width};
  }

  void begin_step(std::optional<int> global_batch_size) const {
    if (!all_reducer) return;
    if (!global_batch_size) {
      throw Error("global_batch_size is empty, but {} ranks require it",
                  communicator.get_rank_count());
    }
    all_reducer->begin_step(*global_batch_size);
  }

  /// Returns StepResult::overflow.
  at::Tensor finalize_gradients(const at::Tensor& grad_input = {}) {
    // The all-reduce precedes the overflow check, so that all ranks skip the same steps.
    if (all_reducer) all_reduce_gradients(model, communicator);
    std::vector<at::Tensor> gradients{model.get_flat_gradients()};
    if (grad_input.defined()) gradients.push_back(grad_input);
    return grad_scaler.unscale_and_update(gradients);
  }

  Model& model;
  EngineOptions options;
  planner::Workload workload;
  distributed::Communicator& communicator;
  std::stop_token stop_token;
  planner::Target target;
  GradScaler grad_scaler;
  std::unique_ptr<AllReducer> all_reducer;
  LocalRankCounts local_ranks;
  Bytes runtime_bytes = 0;
  planner::MemoryPlan plan;
  Bytes planned_peak_bytes = 0;
  Bytes measured_peak_bytes = 0;
  std::unique_ptr<Runner> runner;  // created on first use
};

Engine::Engine(Model& model, const EngineOptions& options, const planner::Workload& workload,
               distributed::Communicator& communicator, std::stop_token stop_token) {
  initialize_default_threads();
  impl_ = std::make_unique<Impl>(model, options, workload, communicator, std::move(stop_token));
}

Engine::~Engine() = default;

StepResult Engine::train_step(const at::Tensor& inputs, const at::Tensor& targets,
                              std::optional<int> global_batch_size) {
  const graph::Graph& graph = impl_->model.get_graph();
  check_images("Engine::train_step: `inputs`", inputs,
               impl_->get_training_shape(inputs, graph.get_input_channel_count()));
  check_images("Engine::train_step: `targets`", targets,
               impl_->get_training_shape(inputs, graph.get_output_channel_count()));
  impl_->begin_step(global_batch_size);
  const at::Tensor loss = impl_->run_with_retry([&](Runner& runner) {
    return runner.train_step(inputs.detach(), targets.detach(), impl_->grad_scaler.get_scale());
  });
  return {loss, impl_->finalize_gradients()};
}

StepResult Engine::train_step(const BatchReader& reader, std::optional<int> global_batch_size) {
  const int min_slice_count = impl_->all_reducer ? 0 : 1;
  if (reader.slice_count < min_slice_count || reader.slice_count > impl_->workload.batch_size) {
    throw Error("Engine::train_step: `reader` has {} slices, expected {} to {}", reader.slice_count,
                min_slice_count, impl_->workload.batch_size);
  }
  const auto read_checked_slices = [&](int first_index, int slice_count) {
    const graph::Graph& graph = impl_->model.get_graph();
    const auto [height, width] = impl_->workload.training_extent;
    const auto [inputs, targets] = reader.read_slices(first_index, slice_count);
    check_images("BatchReader: `inputs`", inputs,
                 {slice_count, graph.get_input_channel_count(), height, width});
    check_images("BatchReader: `targets`", targets,
                 {slice_count, graph.get_output_channel_count(), height, width});
    return std::pair(inputs.detach(), targets.detach());
  };
  impl_->begin_step(global_batch_size);
  const at::Tensor loss = impl_->run_with_retry([&](Runner& runner) {
    return runner.train_step({reader.slice_count, read_checked_slices},
                             impl_->grad_scaler.get_scale());
  });
  return {loss, impl_->finalize_gradients()};
}

ForwardResult Engine::forward(const at::Tensor& input, ForwardOptions options) {
  const int channel_count = impl_->model.get_graph().get_input_channel_count();
  check_images("Engine::forward: `input`", input, impl_->get_training_shape(input, channel_count));
  impl_->enable_separate_backward(options.input_requires_grad);
  impl_->begin_step(options.global_batch_size);
  return impl_->run_with_retry(
      [&](Runner& runner) { return runner.forward(input.detach(), options); });
}

at::Tensor Engine::backward(const ForwardContext& context, const at::Tensor& grad_output) {
  const int channel_count = impl_->model.get_graph().get_output_channel_count();
  check_images("Engine::backward: `grad_output`", grad_output,
               impl_->get_training_shape(context.input, channel_count));
  impl_->begin_step(context.options.global_batch_size);
  at::Tensor grad_input = impl_->run_with_retry([&](Runner& runner) {
    const at::Tensor device_gradient = grad_output.detach().to(impl_->model.get_device());
    const bool is_scaled = impl_->target.dtype == graph::DType::kFloat16;
    return runner.backward(
        context, is_scaled ? device_gradient.mul(impl_->grad_scaler.get_scale()) : device_gradient);
  });
  impl_->finalize_gradients(grad_input);
  return grad_input;
}

at::Tensor Engine::run_inference(const at::Tensor& inputs) {
  std::vector<int64_t> expected_shape = inputs.sizes().vec();
  expected_shape.resize(4, 1);
  expected_shape[1] = impl_->model.get_graph().get_input_channel_count();
  check_images("Engine::run_inference: `inputs`", inputs, expected_shape);
  return impl_->run_with_retry(
      [&](Runner& runner) { return runner.run_inference(inputs.detach()); });
}

NamedTensors Engine::get_state() const { return impl_->grad_scaler.get_state(); }

void Engine::load_state(const NamedTensors& state) { impl_->grad_scaler.load_state(state); }

const planner::MemoryPlan& Engine::get_plan() const { return impl_->plan; }

Bytes Engine::get_resident_bytes() const {
  if (!impl_->runner) return 0;
  return impl_->plan.get_working_set_bytes() + impl_->runner->get_added_bytes();
}

void Engine::release_memory() { impl_->runner.reset(); }

Bytes Engine::get_planned_peak_bytes() const { return impl_->planned_peak_bytes; }

Bytes Engine::measure_peak_bytes() const {
  const c10::Device device = impl_->model.get_device();
  if (device.is_cpu()) return platform::query_peak_resident_bytes();
  // The driver records no peak, but neither the buffer nor LibTorch's cache shrinks during a run.
  impl_->measured_peak_bytes = std::max(impl_->measured_peak_bytes, query_allocated_bytes(device));
  return impl_->measured_peak_bytes;
}

}  // namespace denoise::engine
