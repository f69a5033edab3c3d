#include "optim/standardization.h"

#include <algorithm>

#include "engine/loss.h"
#include "graph/boundary_layers.h"

namespace denoise::optim {
namespace {

/// The order of magnitude of `loss` for errors of `magnitude`. SSIM is that of a uniform region.
double estimate_loss(const engine::Loss& loss, double magnitude) {
  const double variance = magnitude * magnitude;
  return loss.mse_weight * variance + (loss.l1_weight + loss.charbonnier_weight) * magnitude +
         loss.ssim_weight * variance / (variance + engine::kSsimContrastConstant);
}

}  // namespace

Standardization::Standardization(const graph::Graph& graph, const ImageStatistics& statistics,
                                 engine::Loss loss) {
  const graph::BoundaryLayers boundary_layers = graph::find_boundary_layers(graph);
  const double output_magnitude =
      boundary_layers.is_residual ? statistics.rms_error : statistics.stddev;
  loss_scale_ = estimate_loss(loss, 1) / estimate_loss(loss, output_magnitude);
  for (const graph::Parameter& parameter : graph::list_parameters(graph)) {
    const bool is_input_layer =
        std::ranges::count(boundary_layers.input_conv_indices, parameter.node_index) > 0;
    const bool is_output_layer = boundary_layers.output_conv_index == parameter.node_index;
    if (!boundary_layers.contains(parameter.node_index) || parameter.spec.name != "weight") {
      continue;
    }
    // A transposed convolution's rows are not its filters, but it is only scaled, never shifted.
    const int filter_count = graph.get_channel_count(parameter.node_index);
    const double output_scale = is_output_layer ? output_magnitude : 1;
    layers_.push_back(
        {.offset = parameter.offset,
         .filter_count = filter_count,
         .tap_count = parameter.element_count / filter_count,
         .has_bias = graph::has_bias(graph.get_node(parameter.node_index).op),
         .weight_scale = is_input_layer ? output_scale / statistics.stddev : output_scale,
         .bias_scale = output_scale,
         .input_shift = is_input_layer ? statistics.mean : 0});
  }
}

at::Tensor Standardization::FoldedLayer::get_weight(const at::Tensor& flat_vector) const {
  return flat_vector.narrow(0, offset, filter_count * tap_count).view({filter_count, tap_count});
}

at::Tensor Standardization::FoldedLayer::get_bias(const at::Tensor& flat_vector) const {
  return flat_vector.narrow(0, offset + filter_count * tap_count, filter_count);
}

void Standardization::fold_weights(const at::Tensor& weights) const {
  for (const FoldedLayer& layer : layers_) {
    const at::Tensor weight = layer.get_weight(weights).mul_(layer.weight_scale);
    if (!layer.has_bias) continue;
    const at::Tensor bias = layer.get_bias(weights).mul_(layer.bias_scale);
    if (layer.input_shift != 0) bias.sub_(weight.sum(1), layer.input_shift);
  }
}

void Standardization::unfold_weights(const at::Tensor& weights) const {
  for (const FoldedLayer& layer : layers_) {
    const at::Tensor weight = layer.get_weight(weights);
    if (layer.has_bias) {
      layer.get_bias(weights).add_(weight.sum(1), layer.input_shift).div_(layer.bias_scale);
    }
    weight.div_(layer.weight_scale);
  }
}

void Standardization::unfold_gradient(const at::Tensor& gradient) const {
  if (loss_scale_ != 1) gradient.mul_(loss_scale_);
  for (const FoldedLayer& layer : layers_) {
    const at::Tensor weight = layer.get_weight(gradient);
    if (layer.has_bias) {
      const at::Tensor bias = layer.get_bias(gradient);
      if (layer.input_shift != 0) weight.sub_(bias.unsqueeze(1), layer.input_shift);
      bias.mul_(layer.bias_scale);
    }
    weight.mul_(layer.weight_scale);
  }
}

}  // namespace denoise::optim
