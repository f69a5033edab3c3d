#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "core/bytes.h"
#include "graph/graph.h"
#include "optim/options.h"

namespace denoise::optim {

/// Muon (Jordan et al. 2024): updates a layer's filter matrix along the orthogonal matrix nearest
/// to its momentum. Applies to convolutions with multiple input and output channels. Immutable.
class Muon {
 public:
  /// Flat fp32 vectors in the layout of Model::get_flat_parameters().
  struct StepInputs {
    at::Tensor weights;  // before the step
    at::Tensor gradient;
    at::Tensor momentum;  // moving average of the gradients, including `gradient`
  };

  /// Applies to no layer unless `options.muon.learning_rate` is set.
  Muon(const graph::Graph& graph, const OptimizerOptions& options);

  /// Writes the updated weights of its layers to the flat vector `updated_weights`. The step size
  /// is that of torch.optim.Muon with `match_rms_adamw`. If the scalar `overflow` is defined and 1,
  /// `inputs.weights` are copied unchanged.
  void apply_step(const StepInputs& inputs, double learning_rate, const at::Tensor& overflow,
                  const at::Tensor& updated_weights) const;

  /// The peak allocation of apply_step().
  [[nodiscard]] Bytes compute_workspace_bytes() const;

 private:
  /// Layers with equal matrix shapes, which are multiplied as one batch.
  struct LayerGroup {
    int64_t row_count = 0;
    int64_t column_count = 0;
    std::vector<int64_t> offsets;  // in the flat vector

    [[nodiscard]] std::vector<at::Tensor> get_matrices(const at::Tensor& flat_vector) const;
  };

  std::vector<LayerGroup> groups_;
  double momentum_;
  double weight_decay_;
};

}  // namespace denoise::optim
