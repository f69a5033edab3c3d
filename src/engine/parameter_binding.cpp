#include "engine/parameter_binding.h"

#include <ATen/ops/zeros.h>

#include <string>
#include <utility>

#include "core/bytes.h"

namespace denoise::engine {
namespace {

constexpr int64_t kSumsPerChannel = 4;
constexpr int64_t kCoefficientsPerChannel = 5;
constexpr int64_t kChannelAlignment = 16;  // aligns each array to a SIMD vector

/// Returns `cursor`, and advances it by `element_count`.
template <typename Value>
Value* advance_cursor(Value*& cursor, int64_t element_count) {
  return std::exchange(cursor, cursor + element_count);
}

float* find_data_pointer(const NamedTensors& tensors, const std::string& name) {
  const auto entry = tensors.find(name);
  return entry == tensors.end() ? nullptr : entry->second.data_ptr<float>();
}

}  // namespace

ParameterBinding::ParameterBinding(const Model& model,
                                   const std::vector<graph::FusedOp>& fused_ops) {
  int64_t total_channel_count = 0;
  for (const graph::FusedOp& fused_op : fused_ops) {
    if (!fused_op.norm_node_index) continue;
    total_channel_count += round_up(fused_op.channel_count, kChannelAlignment);
  }
  const at::TensorOptions options(model.get_device());
  sums = at::zeros({1 + kSumsPerChannel * total_channel_count}, options.dtype(at::kDouble));
  coefficients = at::zeros({kCoefficientsPerChannel * total_channel_count}, options);
  double* sum_cursor = sums.data_ptr<double>() + 1;
  auto* coefficient_cursor = coefficients.data_ptr<float>();

  const NamedTensors state = model.get_state();
  const NamedTensors gradients = model.unflatten(model.get_flat_gradients());
  for (const graph::FusedOp& fused_op : fused_ops) {
    OpBinding& binding = ops.emplace_back();
    if (graph::has_parameters(fused_op.op)) {
      const std::string& name = model.get_graph().get_node(fused_op.node_index).name;
      binding.weight = find_data_pointer(state, name + ".weight");
      binding.bias = find_data_pointer(state, name + ".bias");
      binding.weight_gradient = find_data_pointer(gradients, name + ".weight");
      binding.bias_gradient = find_data_pointer(gradients, name + ".bias");
    }
    if (!fused_op.norm_node_index) continue;
    const graph::Node& norm_node = model.get_graph().get_node(*fused_op.norm_node_index);
    const std::string& norm_name = norm_node.name;
    const auto& norm = std::get<graph::ops::BatchNorm>(norm_node.op);
    const bool cancels_bias = graph::has_filters(fused_op.op);
    const int64_t padded_count = round_up(fused_op.channel_count, kChannelAlignment);
    binding.batch_norm = {
        .channel_count = fused_op.channel_count,
        .epsilon = norm.epsilon,
        .momentum = norm.momentum,
        .conv_bias = cancels_bias ? std::exchange(binding.bias, nullptr) : nullptr,
        .is_frozen = model.is_batch_norm_frozen(),
        .conv_bias_gradient =
            cancels_bias ? std::exchange(binding.bias_gradient, nullptr) : nullptr,
        .weight = find_data_pointer(state, norm_name + ".weight"),
        .bias = find_data_pointer(state, norm_name + ".bias"),
        .weight_gradient = find_data_pointer(gradients, norm_name + ".weight"),
        .bias_gradient = find_data_pointer(gradients, norm_name + ".bias"),
        .running_mean = find_data_pointer(state, norm_name + ".running_mean"),
        .running_var = find_data_pointer(state, norm_name + ".running_var"),
        .tracked_batch_count = state.at(norm_name + ".num_batches_tracked").data_ptr<int64_t>(),
        .sums = advance_cursor(sum_cursor, 2 * padded_count),
        .gradient_sums = advance_cursor(sum_cursor, 2 * padded_count),
        .scale = advance_cursor(coefficient_cursor, padded_count),
        .shift = advance_cursor(coefficient_cursor, padded_count),
        .gradient_factor = advance_cursor(coefficient_cursor, padded_count),
        .y_factor = advance_cursor(coefficient_cursor, padded_count),
        .offset = advance_cursor(coefficient_cursor, padded_count)};
  }
}

}  // namespace denoise::engine
