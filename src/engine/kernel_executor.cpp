#include "engine/kernel_executor.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <utility>

#include "engine/tile_batch_norm.h"

namespace denoise::engine {

using planner::Action;
using planner::get_gradient_id;
using planner::get_output_id;
using planner::GradientMode;

namespace {

bool computes_statistics(PassKind kind) {
  return kind == PassKind::kForward || kind == PassKind::kForwardAndBackward;
}

}  // namespace

KernelExecutor::KernelExecutor(const planner::LoweredGraph& lowered_graph,
                               ParameterBinding& binding, kernels::Backend& backend,
                               std::function<void()> check_interrupt)
    : lowered_graph_(lowered_graph),
      binding_(binding),
      backend_(backend),
      check_interrupt_(std::move(check_interrupt)),
      kernels_(lowered_graph.size()),
      kernel_states_(lowered_graph.size()) {
  for (int op_index = 1; op_index < lowered_graph.size(); ++op_index) {
    kernels_[op_index] = backend.create_kernel(lowered_graph.kernel_specs[op_index]);
  }
}

void KernelExecutor::load_weights(std::byte* buffer, const planner::ScratchRequirements& scratch) {
  is_state_shared_ = scratch.is_state_shared;
  workspace_ = std::span(buffer + scratch.get_total_state_bytes(), scratch.workspace_bytes);
  for (int op_index = 1; op_index < lowered_graph_.size(); ++op_index) {
    kernel_states_[op_index] = buffer;
    if (is_state_shared_) continue;
    buffer += scratch.state_bytes[op_index];
    load_op_weights(op_index);
  }
}

void KernelExecutor::load_op_weights(int op_index) {
  const OpBinding& op = binding_.ops[op_index];
  kernels_[op_index]->load_weights(op.weight, op.bias, get_kernel_memory(op_index));
}

void KernelExecutor::accumulate_op_gradients(int op_index) {
  const OpBinding& op = binding_.ops[op_index];
  if (op.weight == nullptr) return;
  const kernels::KernelSpec& spec = lowered_graph_.kernel_specs[op_index];
  const int64_t channel_count = spec.output.channel_count;
  const at::Device device = binding_.sums.device();
  const at::Tensor weight_gradient = at::empty({spec.count_weight_elements()}, device);
  const at::Tensor bias_gradient = at::empty({channel_count}, device);
  const bool has_bias = op.bias_gradient != nullptr;
  kernels_[op_index]->store_gradients(weight_gradient.data_ptr<float>(),
                                      has_bias ? bias_gradient.data_ptr<float>() : nullptr,
                                      get_kernel_memory(op_index));
  at::from_blob(op.weight_gradient, weight_gradient.sizes(), device).add_(weight_gradient);
  if (has_bias) at::from_blob(op.bias_gradient, {channel_count}, device).add_(bias_gradient);
}

void KernelExecutor::run_pass(const planner::ExecutionSchedule& schedule,
                              const std::vector<graph::Placement>& placements,
                              PassArguments arguments) {
  schedule_ = &schedule;
  pass_placements_ = chunk_placements_ = &placements;
  tile_index_.reset();
  arguments_ = std::move(arguments);
  arena_ = arguments_.arena != nullptr ? arguments_.arena : workspace_.data() + workspace_.size();
  is_phase_skipped_ = arguments_.kind == PassKind::kBackward;
  interpreter_.run_schedule(schedule, *this);
}

void KernelExecutor::store_gradients() {
  if (is_state_shared_) return;
  for (int op_index = 1; op_index < lowered_graph_.size(); ++op_index) {
    const OpBinding& op = binding_.ops[op_index];
    kernels_[op_index]->store_gradients(op.weight_gradient, op.bias_gradient,
                                        get_kernel_memory(op_index));
  }
}

void KernelExecutor::execute_action(const Action& action, int chunk_index,
                                    std::span<const Bytes> tensor_offsets) {
  if (is_phase_skipped_) return;
  check_interrupt_();
  const Chunk chunk = select_chunk(chunk_index, tensor_offsets);
  if (chunk.slice_count <= 0) return;
  if (is_state_shared_ && action.kind != Action::Kind::kLoss) load_op_weights(action.op_index);
  switch (action.kind) {
    case Action::Kind::kForward:
      run_forward(action, chunk);
      if (arguments_.kind == PassKind::kForward &&
          lowered_graph_.fused_ops[action.op_index].ends_forward_pass) {
        emit_output(action, chunk);
      }
      break;
    case Action::Kind::kLoss:
      emit_output(action, chunk);
      break;
    case Action::Kind::kBackward:
      run_backward(action, chunk);
      break;
  }
}

void KernelExecutor::emit_output(const Action& action, const Chunk& chunk) {
  const bool is_loss = action.kind == Action::Kind::kLoss;
  arguments_.on_output(
      {chunk.first_slice_index, chunk.slice_count, chunk_placements_->back().output,
       static_cast<float*>(get_arena_tensor(get_output_id(action.op_index), chunk)),
       is_loss ? static_cast<float*>(get_arena_tensor(get_gradient_id(action.op_index), chunk))
               : nullptr,
       !action.accumulates, chunk_placements_->back().interior});
}

KernelExecutor::Chunk KernelExecutor::select_chunk(int chunk_index,
                                                   std::span<const Bytes> tensor_offsets) {
  int first_slice_index = chunk_index * schedule_->chunk_size;
  if (const auto tile_count = static_cast<int>(arguments_.tiles.size()); tile_count > 0) {
    first_slice_index = chunk_index / tile_count;
    if (tile_index_ != chunk_index % tile_count) {
      tile_index_ = chunk_index % tile_count;
      tile_placements_ = graph::compute_tile_placements(
          lowered_graph_.fused_ops, *pass_placements_, arguments_.tiles[*tile_index_],
          /*is_training=*/true, arguments_.output_halo);
      chunk_placements_ = &tile_placements_;
    }
  }
  return {first_slice_index,
          std::min(schedule_->chunk_size, arguments_.slice_count - first_slice_index),
          tensor_offsets};
}

void KernelExecutor::finish_phase(const planner::Phase& phase) {
  if (lowered_graph_.fused_ops[phase.norm_op_index].ends_forward_pass) {
    is_phase_skipped_ = arguments_.kind == PassKind::kForward;
  }
  auto& batch_norm = binding_.ops[phase.norm_op_index].batch_norm;
  if (!batch_norm || (phase.is_backward && is_phase_skipped_)) return;

  AllReducer* all_reducer = arguments_.all_reducer;
  const int global_batch_size =
      all_reducer != nullptr ? all_reducer->get_global_batch_size() : arguments_.slice_count;
  const Extent extent = (*chunk_placements_)[phase.norm_op_index].full_output;
  batch_norm->element_count = static_cast<double>(global_batch_size * extent.get_pixel_count());
  const bool are_sums_local = phase.is_backward || computes_statistics(arguments_.kind);
  if (all_reducer != nullptr && are_sums_local && !batch_norm->is_frozen) {
    const double* sums = phase.is_backward ? batch_norm->gradient_sums : batch_norm->sums;
    all_reducer->all_reduce(binding_.sums.narrow(0, sums - binding_.sums.data_ptr<double>(),
                                                 2 * batch_norm->channel_count));
  }
  backend_.run_batch_norm(phase.is_backward ? kernels::BatchNormStep::kBackward
                                            : kernels::BatchNormStep::kUseBatchStatistics,
                          *batch_norm);
}

void KernelExecutor::run_forward(const Action& action, const Chunk& chunk) {
  const int op_index = action.op_index;
  const auto& batch_norm = binding_.ops[op_index].batch_norm;
  const bool accumulates_sums =
      batch_norm && action.accumulates && computes_statistics(arguments_.kind);
  bind_inputs(op_index, chunk);
  output_ = get_arena_tensor(get_output_id(op_index), chunk);
  kernels_[op_index]->forward(
      planner::create_geometry((*chunk_placements_)[op_index], chunk.slice_count), inputs_, output_,
      accumulates_sums && !tile_index_ ? batch_norm->sums : nullptr, get_kernel_memory(op_index));
  if (accumulates_sums && tile_index_ && !batch_norm->is_frozen) {
    accumulate_interior_sums(*batch_norm, output_,
                             lowered_graph_.kernel_specs[op_index].output.dtype,
                             (*chunk_placements_)[op_index], binding_.sums.device());
  }
}

void KernelExecutor::run_backward(const Action& action, const Chunk& chunk) {
  const int op_index = action.op_index;
  bind_inputs(op_index, chunk);
  bind_grad_inputs(action, chunk);
  void* gradient = get_arena_tensor(get_gradient_id(op_index), chunk);
  kernels::GradOutput grad_output{.gradient = gradient};
  if (const auto& batch_norm = binding_.ops[op_index].batch_norm) {
    grad_output = {grad_output.gradient, get_arena_tensor(get_output_id(op_index), chunk),
                   batch_norm->gradient_factor, batch_norm->y_factor, batch_norm->offset};
    if (tile_index_ && action.is_first_gradient_read && !batch_norm->is_frozen) {
      cancel_halo_statistics_gradient(*batch_norm, grad_output.y, gradient,
                                      lowered_graph_.kernel_specs[op_index].output.dtype,
                                      (*chunk_placements_)[op_index], binding_.sums.device());
    }
  }
  kernels_[op_index]->backward(
      planner::create_geometry((*chunk_placements_)[op_index], chunk.slice_count), inputs_,
      grad_output, grad_inputs_, action.accumulates, get_kernel_memory(op_index));
  if (is_state_shared_ && action.accumulates) accumulate_op_gradients(op_index);
}

void KernelExecutor::bind_inputs(int op_index, const Chunk& chunk) {
  const std::vector<graph::OpInput>& op_inputs = lowered_graph_.fused_ops[op_index].inputs;
  inputs_.clear();
  for (size_t input_index = 0; input_index < op_inputs.size(); ++input_index) {
    const int producer_index = op_inputs[input_index].producer_index;
    kernels::KernelInput& input = inputs_.emplace_back();
    input.data = producer_index == 0
                     ? arguments_.get_inputs(chunk.first_slice_index, chunk.slice_count)
                     : get_arena_tensor(get_output_id(producer_index), chunk);
    input.stored_extent = (*chunk_placements_)[producer_index].output.extent;
    input.crop_offset = (*chunk_placements_)[op_index].input_offsets[input_index];
    input.negative_slope = lowered_graph_.fused_ops[producer_index].negative_slope;
    if (const auto& batch_norm = binding_.ops[producer_index].batch_norm) {
      input.scale = batch_norm->scale;
      input.shift = batch_norm->shift;
    }
  }
}

void KernelExecutor::bind_grad_inputs(const Action& action, const Chunk& chunk) {
  const std::vector<graph::OpInput>& op_inputs = lowered_graph_.fused_ops[action.op_index].inputs;
  grad_inputs_.assign(op_inputs.size(), {});
  for (size_t input_index = 0; input_index < op_inputs.size(); ++input_index) {
    const int producer_index = op_inputs[input_index].producer_index;
    const GradientMode mode = action.gradient_modes[input_index];
    if (mode == GradientMode::kSkip) continue;
    if (producer_index == 0 && arguments_.input_gradient == nullptr) continue;

    const auto& batch_norm = binding_.ops[producer_index].batch_norm;
    kernels::GradInput& grad_input = grad_inputs_[input_index];
    grad_input.gradient = producer_index == 0
                              ? get_input_gradient(chunk)
                              : get_arena_tensor(get_gradient_id(producer_index), chunk);
    grad_input.accumulate = mode == GradientMode::kAccumulate || producer_index == 0;
    grad_input.sums = action.accumulates && batch_norm ? batch_norm->gradient_sums : nullptr;
    const bool is_cropped =
        inputs_[input_index].stored_extent != (*chunk_placements_)[action.op_index].input.extent;
    if (is_cropped && !grad_input.accumulate) {  // the kernel writes only inside the crop
      backend_.fill_zero(grad_input.gradient,
                         schedule_->slice_bytes[producer_index] * chunk.slice_count);
    }
  }
}

void* KernelExecutor::get_arena_tensor(int tensor_id, const Chunk& chunk) const {
  return arena_ + chunk.tensor_offsets[tensor_id];
}

float* KernelExecutor::get_input_gradient(const Chunk& chunk) const {
  return arguments_.input_gradient +
         chunk.first_slice_index * chunk_placements_->front().output.extent.get_pixel_count() *
             lowered_graph_.graph.get_input_channel_count();
}

}  // namespace denoise::engine
