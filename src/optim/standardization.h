#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

#include "engine/options.h"
#include "graph/graph.h"
#include "optim/image_statistics.h"

namespace denoise::optim {

/// Reparameterizes a network so that the optimizer operates on standardized inputs and outputs,
/// while the executed and saved network maps raw values to raw values.
///
/// Standardization is affine, so it folds into the first and last convolutions. The optimizer
/// stores the unfolded weights. Each method modifies a flat fp32 vector in the layout of
/// Model::get_flat_parameters() in place. Immutable.
class Standardization {
 public:
  /// With default `statistics`, every method is the identity.
  Standardization(const graph::Graph& graph, const ImageStatistics& statistics, engine::Loss loss);

  void fold_weights(const at::Tensor& weights) const;
  void unfold_weights(const at::Tensor& weights) const;

  /// Converts to the gradient of the standardized loss with respect to the unfolded weights. This
  /// makes SGD's learning rate and the clipping norm independent of the data's scale.
  void unfold_gradient(const at::Tensor& gradient) const;

 private:
  /// folded weight = weight_scale * weight
  /// folded bias   = bias_scale * bias - input_shift * sum(folded weights of the filter)
  struct FoldedLayer {
    int64_t offset = 0;
    int64_t filter_count = 0;
    int64_t tap_count = 0;  // weights per filter
    bool has_bias = false;
    double weight_scale = 1;
    double bias_scale = 1;
    double input_shift = 0;

    /// Views with shapes [filter_count, tap_count] and [filter_count].
    [[nodiscard]] at::Tensor get_weight(const at::Tensor& flat_vector) const;
    [[nodiscard]] at::Tensor get_bias(const at::Tensor& flat_vector) const;
  };

  std::vector<FoldedLayer> layers_;
  double loss_scale_ = 1;
};

}  // namespace denoise::optim
