#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "core/error.h"
#include "engine/arena_pool.h"
#include "engine/kernel_executor.h"
#include "engine/loss.h"
#include "engine/runner.h"
#include "engine/target.h"

namespace denoise::engine {
namespace {

using kernels::BatchNormStep;

// Launch overhead matters only in short steps, and a long CUDA graph consumes device memory.
constexpr int kMaxCapturedChunkCount = 2;

/// The layout of the kernels. Contiguous images with one channel are not copied.
at::Tensor to_channels_last(const at::Tensor& images) {
  return images.contiguous(at::MemoryFormat::ChannelsLast);
}

int64_t count_slice_elements(const at::Tensor& images) {
  return images.size(1) * images.size(2) * images.size(3);
}

at::Tensor crop_images(const at::Tensor& images, int64_t first_index, int slice_count,
                       Rect region) {
  return images.narrow(0, first_index, slice_count)
      .narrow(2, region.origin.y, region.extent.height)
      .narrow(3, region.origin.x, region.extent.width);
}

/// PassArguments::get_inputs for channels-last images on the device.
auto create_input_getter(const at::Tensor& images) {
  return [&images](int first_index, int /*slice_count*/) -> const float* {
    return images.data_ptr<float>() + first_index * count_slice_elements(images);
  };
}

using NamedBatchNorms = std::vector<std::pair<std::string, kernels::BatchNormArgs*>>;

/// In node order, in which layers that alias the same running statistics must update them.
NamedBatchNorms list_batch_norms(const planner::LoweredGraph& lowered_graph,
                                 ParameterBinding& binding) {
  NamedBatchNorms batch_norms;
  const auto& fused_ops = lowered_graph.fused_ops;
  for (int node_index = 1; node_index < lowered_graph.graph.size(); ++node_index) {
    const auto fused_op =
        std::ranges::find(fused_ops, std::optional(node_index), &graph::FusedOp::norm_node_index);
    if (fused_op == fused_ops.end()) continue;
    batch_norms.emplace_back(lowered_graph.graph.get_node(node_index).name,
                             &binding.ops[fused_op - fused_ops.begin()].batch_norm.value());
  }
  return batch_norms;
}

class PlannedRunner final : public Runner {
 public:
  PlannedRunner(Model& model, PlannedRunnerOptions options)
      : model_(model),
        options_(std::move(options)),
        training_graph_(model.get_graph(),
                        options_.plan.training ? options_.plan.training->target : options_.target,
                        true, options_.workload.get_fusion_options()),
        inference_graph_(model.get_graph(), options_.target, false),
        backend_(create_backend(options_.target, model.get_device())),
        binding_(model, training_graph_.fused_ops),
        training_executor_(training_graph_, binding_, *backend_, [this] { check_interrupt(); }),
        inference_executor_(inference_graph_, binding_, *backend_, [this] { check_interrupt(); }),
        loss_(at::empty({}, model.get_device())),
        buffer_(backend_->allocate(options_.plan.get_buffer_bytes())),
        arena_pool_(*backend_, options_.plan.training ? options_.plan.training->arena_bytes : 0) {
    if (options_.plan.training) {
      placements_ = training_graph_.compute_full_placements(options_.workload.training_extent);
    }
  }

  at::Tensor train_step(const at::Tensor& inputs, const at::Tensor& targets,
                        const at::Tensor& loss_scale) override {
    const planner::TrainingPlan& plan = options_.plan.training.value();
    invalidate_buffer();
    // The back end's staging buffer has fixed addresses, which a CUDA graph requires.
    const bool is_staged = inputs.is_cpu() && targets.is_cpu() && inputs.size(1) == targets.size(1);
    const at::Device device = is_staged ? at::kCPU : model_.get_device();
    const at::Tensor packed_inputs = to_channels_last(inputs.to(device));
    const at::Tensor packed_targets = to_channels_last(targets.to(device));
    kernels::Batch batch{packed_inputs.data_ptr<float>(), packed_targets.data_ptr<float>()};
    if (is_staged) {
      batch = backend_->upload_batch(batch, inputs.numel(),
                                     plan.get_batch_size() * count_slice_elements(inputs));
    }
    const auto get_images = [&](int first_index, int /*slice_count*/) {
      return kernels::Batch{batch.inputs + first_index * count_slice_elements(inputs),
                            batch.targets + first_index * count_slice_elements(targets)};
    };
    const auto slice_count = static_cast<int>(inputs.size(0));
    const auto run_step = [&] { run_fused_step(slice_count, get_images, loss_scale); };
    // Graph capture permits neither an all-reduce, which synchronizes the device, nor LibTorch.
    if (is_staged && options_.all_reducer == nullptr && options_.loss.ssim_weight == 0 &&
        !plan.is_tiled() && plan.schedule.get_chunk_count() <= kMaxCapturedChunkCount) {
      backend_->run_captured(slice_count, run_step);
    } else {
      run_step();
    }
    return loss_.copy_(binding_.sums.select(0, 0));
  }

  at::Tensor train_step(const BatchReader& reader, const at::Tensor& loss_scale) override {
    invalidate_buffer();
    std::optional<int> loaded_index;
    at::Tensor inputs;
    at::Tensor targets;
    const auto get_images = [&](int first_index, int slice_count) {
      if (std::exchange(loaded_index, first_index) != first_index) {
        std::tie(inputs, targets) = reader.read_slices(first_index, slice_count);
        inputs = to_channels_last(inputs.to(model_.get_device()));
        targets = to_channels_last(targets.to(model_.get_device()));
      }
      return kernels::Batch{inputs.data_ptr<float>(), targets.data_ptr<float>()};
    };
    run_fused_step(reader.slice_count, get_images, loss_scale);
    return loss_.copy_(binding_.sums.select(0, 0));
  }

  ForwardResult forward(const at::Tensor& input, ForwardOptions options) override {
    if (!training_graph_.fused_ops.back().ends_forward_pass) {
      throw Error("Runner::forward: Workload::has_separate_backward is false, expected true");
    }
    const at::Tensor packed_input = to_channels_last(input.to(model_.get_device()));
    const at::Tensor output = allocate_output(packed_input);
    const at::Tensor sums = at::empty(binding_.sums.sizes(), binding_.sums.options());
    const auto copy_output = [&](const OutputChunk& chunk) {
      const at::Tensor destination =
          crop_images(output, chunk.first_slice_index, chunk.slice_count, chunk.region);
      destination.copy_(view_device_images(chunk.output, destination.sizes()));
    };
    fill_zero(binding_.sums);
    const ArenaPool::Lease lease = arena_pool_.acquire_arena(options.spare_bytes);
    run_training_pass({.kind = PassKind::kForward,
                       .get_inputs = create_input_getter(packed_input),
                       .slice_count = static_cast<int>(input.size(0)),
                       .on_output = copy_output,
                       .arena = *lease},
                      options.frozen_norm_names);
    run_batch_norms(BatchNormStep::kUpdateRunningStatistics);
    return {output, {options, packed_input, sums.copy_(binding_.sums), lease}};
  }

  at::Tensor backward(const ForwardContext& context, const at::Tensor& grad_output) override {
    const at::Tensor grad_input =
        context.options.input_requires_grad ? at::zeros_like(context.input) : at::Tensor();
    const auto copy_grad_output = [&](const OutputChunk& chunk) {
      const at::Tensor source =
          crop_images(grad_output, chunk.first_slice_index, chunk.slice_count, chunk.region);
      view_device_images(chunk.gradient, source.sizes()).copy_(source);
    };
    binding_.sums.copy_(context.batch_norm_sums);
    // The pass overwrites the activations, so the lease ends even if it throws.
    const std::optional<std::byte*> arena = arena_pool_.release_arena(context.arena_lease);
    run_training_pass(
        {.kind = arena ? PassKind::kBackward : PassKind::kRecomputeAndBackward,
         .get_inputs = create_input_getter(context.input),
         .slice_count = static_cast<int>(context.input.size(0)),
         .on_output = copy_grad_output,
         .input_gradient = grad_input.defined() ? grad_input.data_ptr<float>() : nullptr,
         .arena = arena ? *arena : *arena_pool_.acquire_arena(0)},
        context.options.frozen_norm_names);
    return grad_input;
  }

  at::Tensor run_inference(const at::Tensor& inputs) override {
    const planner::InferencePlan& plan =
        get_inference_plan({static_cast<int>(inputs.size(2)), static_cast<int>(inputs.size(3))});
    const auto full_placements = inference_graph_.compute_full_placements(plan.image_extent);
    at::Tensor outputs = allocate_output(inputs);
    invalidate_buffer();
    run_batch_norms(BatchNormStep::kUseRunningStatistics);
    inference_executor_.load_weights(buffer_.get(), plan.scratch);
    for (int64_t first_index = 0; first_index < inputs.size(0); first_index += plan.chunk_size) {
      const auto slice_count =
          static_cast<int>(std::min<int64_t>(plan.chunk_size, inputs.size(0) - first_index));
      const at::Tensor images =
          to_channels_last(inputs.narrow(0, first_index, slice_count).to(model_.get_device()));
      for (const Rect& tile : plan.tiles) {
        const auto placements =
            graph::compute_tile_placements(inference_graph_.fused_ops, full_placements, tile);
        inference_executor_.run_pass(
            planner::build_tile_schedule(inference_graph_, placements, plan.chunk_size), placements,
            {PassKind::kForward, create_input_getter(images), slice_count, nullptr});
        const at::Tensor destination = crop_images(outputs, first_index, slice_count, tile);
        destination.copy_(
            view_device_images(inference_executor_.get_output(), destination.sizes()));
      }
    }
    return outputs;
  }

  [[nodiscard]] Bytes get_added_bytes() const override { return arena_pool_.get_added_bytes(); }

 private:
  /// Discards what forward() has left for backward().
  void invalidate_buffer() {
    arena_pool_.revoke_leases();
    are_weights_loaded_ = false;
  }

  void check_interrupt() const {
    throw_if_cancelled(options_.stop_token);
    if (options_.check_interrupt) options_.check_interrupt();
  }

  /// `get_images(first_index, slice_count)` returns those slices on the device.
  void run_fused_step(int slice_count, const std::function<kernels::Batch(int, int)>& get_images,
                      const at::Tensor& loss_scale) {
    AllReducer* all_reducer = options_.all_reducer;
    const int global_batch_size =
        all_reducer != nullptr ? all_reducer->get_global_batch_size() : slice_count;
    const Extent extent = options_.workload.training_extent;
    const int64_t channel_count = model_.get_graph().get_output_channel_count();
    const Loss& loss = options_.loss;
    const auto compute_loss = [&](const OutputChunk& chunk) {
      const float* targets = get_images(chunk.first_slice_index, chunk.slice_count).targets;
      if (loss.ssim_weight > 0) {
        const auto view_images = [&](const float* data, Extent size) {
          return view_device_images(data,
                                    {chunk.slice_count, channel_count, size.height, size.width});
        };
        const at::Tensor chunk_loss = compute_chunk_loss(
            loss,
            {view_images(chunk.output, chunk.region.extent),
             view_images(chunk.gradient, chunk.region.extent), view_images(targets, extent),
             chunk.region, chunk.interior, global_batch_size},
            loss_scale);
        if (!chunk.is_recomputation) binding_.sums.select(0, 0).add_(chunk_loss);
        return;
      }
      at::Tensor tile_targets;
      if (chunk.region.extent != extent) {
        const at::Tensor slice_targets =
            view_device_images(targets, {1, channel_count, extent.height, extent.width});
        tile_targets = to_channels_last(crop_images(slice_targets, 0, 1, chunk.region));
        targets = tile_targets.data_ptr<float>();
      }
      backend_->compute_loss(
          {.mse_weight = static_cast<float>(loss.mse_weight),
           .l1_weight = static_cast<float>(loss.l1_weight),
           .charbonnier_weight = static_cast<float>(loss.charbonnier_weight),
           .element_count =
               chunk.slice_count * channel_count * chunk.region.extent.get_pixel_count(),
           .output = chunk.output,
           .target = targets,
           .gradient = chunk.gradient,
           .weight =
               1 / static_cast<float>(global_batch_size * channel_count * extent.get_pixel_count()),
           .scale = loss_scale.data_ptr<float>(),
           .sum = chunk.is_recomputation ? nullptr : binding_.sums.data_ptr<double>()});
    };
    const auto get_inputs = [&](int first_index, int chunk_size) {
      return get_images(first_index, chunk_size).inputs;
    };
    fill_zero(binding_.sums);
    run_training_pass({.kind = PassKind::kForwardAndBackward,
                       .get_inputs = get_inputs,
                       .slice_count = slice_count,
                       .on_output = compute_loss,
                       .output_halo = options_.workload.output_halo});
    if (all_reducer != nullptr) all_reducer->all_reduce(binding_.sums.narrow(0, 0, 1));
    run_batch_norms(BatchNormStep::kUpdateRunningStatistics);
  }

  void run_training_pass(PassArguments arguments,
                         const std::set<std::string>& frozen_norm_names = {}) {
    const planner::TrainingPlan& plan = options_.plan.training.value();
    const bool computes_gradients = arguments.kind != PassKind::kForward;
    const bool has_slices = arguments.slice_count > 0;
    arguments.all_reducer = options_.all_reducer;
    arguments.tiles = plan.tiles;
    if (options_.all_reducer != nullptr) options_.all_reducer->begin_attempt();
    if (computes_gradients) fill_zero(model_.get_flat_gradients());
    for (const auto& [name, batch_norm] : batch_norms_) {
      batch_norm->is_frozen = model_.is_batch_norm_frozen() || frozen_norm_names.contains(name);
    }
    const bool follows_forward =
        arguments.kind == PassKind::kBackward || arguments.kind == PassKind::kRecomputeAndBackward;
    if (!follows_forward || !are_weights_loaded_) {
      are_weights_loaded_ = false;
      training_executor_.load_weights(buffer_.get(), plan.scratch);
    }
    are_weights_loaded_ = !computes_gradients;
    training_executor_.run_pass(plan.schedule, placements_, std::move(arguments));
    if (computes_gradients && has_slices) training_executor_.store_gradients();
  }

  void run_batch_norms(BatchNormStep step) {
    for (const auto& [name, batch_norm] : batch_norms_) backend_->run_batch_norm(step, *batch_norm);
  }

  void fill_zero(const at::Tensor& tensor) {
    backend_->fill_zero(tensor.data_ptr(), static_cast<Bytes>(tensor.nbytes()));
  }

  /// A contiguous tensor on the device of `inputs`.
  [[nodiscard]] at::Tensor allocate_output(const at::Tensor& inputs) const {
    return at::empty({inputs.size(0), model_.get_graph().get_output_channel_count(), inputs.size(2),
                      inputs.size(3)},
                     inputs.device());
  }

  /// Views channels-last fp32 device memory with `shape`: slices x channels x height x width.
  [[nodiscard]] at::Tensor view_device_images(const void* data, at::IntArrayRef shape) const {
    return at::from_blob(const_cast<void*>(data), {shape[0], shape[2], shape[3], shape[1]},
                         model_.get_device())
        .permute({0, 3, 1, 2});
  }

  const planner::InferencePlan& get_inference_plan(Extent image) {
    const planner::MemoryPlan& plan = options_.plan;
    if (plan.inference && plan.inference->image_extent == image) return *plan.inference;
    if (cached_inference_plan_.image_extent != image) {
      cached_inference_plan_ =
          planner::plan_inference(inference_graph_, image, plan.get_buffer_bytes());
    }
    if (cached_inference_plan_.get_buffer_bytes() > plan.get_buffer_bytes()) {
      throw Error(
          "Engine::run_inference: images of {} x {} pixels require a buffer of {}, but the plan "
          "has {}; "
          "increase Workload::inference_extent",
          image.height, image.width, format_bytes(cached_inference_plan_.get_buffer_bytes()),
          format_bytes(plan.get_buffer_bytes()));
    }
    return cached_inference_plan_;
  }

  Model& model_;
  PlannedRunnerOptions options_;
  planner::LoweredGraph training_graph_;
  planner::LoweredGraph inference_graph_;
  planner::InferencePlan cached_inference_plan_;  // for the last extent other than the workload's
  std::vector<graph::Placement> placements_;
  std::unique_ptr<kernels::Backend> backend_;
  ParameterBinding binding_;
  KernelExecutor training_executor_;
  KernelExecutor inference_executor_;
  at::Tensor loss_;
  std::shared_ptr<std::byte> buffer_;
  ArenaPool arena_pool_;
  NamedBatchNorms batch_norms_ = list_batch_norms(training_graph_, binding_);
  bool are_weights_loaded_ = false;  // into the training kernels, whose gradients are still zero
};

}  // namespace

std::unique_ptr<Runner> create_planned_runner(Model& model, PlannedRunnerOptions options) {
  return std::make_unique<PlannedRunner>(model, std::move(options));
}

}  // namespace denoise::engine
