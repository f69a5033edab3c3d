#include "optim/muon.h"

#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <cmath>

#include "graph/boundary_layers.h"

namespace denoise::optim {
namespace {

constexpr double kAdamUpdateRms = 0.2;  // typical for Adam at a learning rate of 1

/// Moves the singular values of each matrix in [batch, rows, columns] close to 1, by Newton-Schulz
/// iteration with Muon's quintic polynomial. Modifies `matrices`.
at::Tensor orthogonalize_matrices(at::Tensor matrices) {
  constexpr int kIterationCount = 5;
  const bool should_transpose = matrices.size(1) > matrices.size(2);
  if (should_transpose) matrices = matrices.mT();
  matrices.div_(matrices.norm(2, {1, 2}, /*keepdim=*/true).clamp_min_(1e-20));
  for (int i = 0; i < kIterationCount; ++i) {
    const at::Tensor gram_matrices = matrices.bmm(matrices.mT());
    matrices = matrices.baddbmm(gram_matrices.baddbmm(gram_matrices, gram_matrices, -4.775, 2.0315),
                                matrices, 3.4445);
  }
  return should_transpose ? matrices.mT() : matrices;
}

}  // namespace

Muon::Muon(const graph::Graph& graph, const OptimizerOptions& options)
    : momentum_(options.adam.beta1), weight_decay_(options.muon.weight_decay) {
  if (!options.muon.learning_rate) return;
  const graph::BoundaryLayers boundary_layers = graph::find_boundary_layers(graph);
  for (const graph::Parameter& parameter : graph::list_parameters(graph)) {
    const std::vector<int64_t>& shape = parameter.spec.shape;
    if (shape.size() == 1 || std::min(shape[0], shape[1]) == 1) continue;
    if (boundary_layers.contains(parameter.node_index)) continue;  // Standardization folds them
    const int64_t column_count = parameter.element_count / shape[0];
    auto group = std::ranges::find_if(groups_, [&](const LayerGroup& existing_group) {
      return existing_group.row_count == shape[0] && existing_group.column_count == column_count;
    });
    if (group == groups_.end()) group = groups_.insert(group, {shape[0], column_count, {}});
    group->offsets.push_back(parameter.offset);
  }
}

std::vector<at::Tensor> Muon::LayerGroup::get_matrices(const at::Tensor& flat_vector) const {
  std::vector<at::Tensor> views;
  views.reserve(offsets.size());
  for (const int64_t offset : offsets) {
    views.push_back(
        flat_vector.narrow(0, offset, row_count * column_count).view({row_count, column_count}));
  }
  return views;
}

void Muon::apply_step(const StepInputs& inputs, double learning_rate, const at::Tensor& overflow,
                      const at::Tensor& updated_weights) const {
  for (const LayerGroup& group : groups_) {
    const auto stack_matrices = [&group](const at::Tensor& flat_vector) {
      return at::stack(group.get_matrices(flat_vector));
    };
    // The interpolation is Nesterov momentum.
    const at::Tensor update = orthogonalize_matrices(
        stack_matrices(inputs.gradient).lerp_(stack_matrices(inputs.momentum), momentum_));
    const at::Tensor weights = stack_matrices(inputs.weights);
    update.mul_(kAdamUpdateRms * std::sqrt(std::max(group.row_count, group.column_count)))
        .add_(weights, weight_decay_);
    if (overflow.defined()) update.masked_fill_(overflow.to(at::kBool), 0);
    at::_foreach_copy_(group.get_matrices(updated_weights),
                       weights.sub_(update, learning_rate).unbind());
  }
}

Bytes Muon::compute_workspace_bytes() const {
  // orthogonalize_matrices() allocates four copies of the matrices and two Gram matrices.
  constexpr Bytes kCopyCount = 6;
  int64_t max_element_count = 0;
  for (const LayerGroup& group : groups_) {
    max_element_count = std::max(max_element_count,
                                 group.row_count * group.column_count * std::ssize(group.offsets));
  }
  return kCopyCount * max_element_count * Bytes{sizeof(float)};
}

}  // namespace denoise::optim
