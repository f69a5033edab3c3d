#include "kernels/libtorch/kernel.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/leaky_relu_backward.h>

namespace denoise::kernels::libtorch {

at::ScalarType to_scalar_type(DType dtype) {
  if (dtype == DType::kFloat32) return at::kFloat;
  return dtype == DType::kBFloat16 ? at::kBFloat16 : at::kHalf;
}

void LibtorchKernel::load_weights(const float* weight, const float* bias, KernelMemory memory) {
  weight_ = weight;
  bias_ = bias;
  if (!spec_.is_training) return;
  for (const at::Tensor& accumulator : view_accumulators(memory)) {
    if (accumulator.defined()) accumulator.zero_();
  }
}

void LibtorchKernel::store_gradients(float* weight_gradient, float* bias_gradient,
                                     KernelMemory memory) {
  const Parameters destinations = view_parameters(weight_gradient, bias_gradient);
  const Parameters accumulators = view_accumulators(memory);
  for (size_t index = 0; index < destinations.size(); ++index) {
    if (destinations[index].defined()) destinations[index].copy_(accumulators[index]);
  }
}

void LibtorchKernel::forward(const Geometry& geometry, std::span<const KernelInput> inputs, void* y,
                             double* sums, KernelMemory /*memory*/) {
  const DispatchGuard guard;
  const at::Tensor output = view_images(y, spec_.output, geometry.slice_count, geometry.output);
  output.copy_(compute_output(geometry, load_operands(geometry, inputs)));
  if (sums != nullptr) accumulate_sums(sums, output, output);
}

void LibtorchKernel::backward(const Geometry& geometry, std::span<const KernelInput> inputs,
                              const GradOutput& grad_output, std::span<const GradInput> grad_inputs,
                              bool compute_weight_gradient, KernelMemory memory) {
  const DispatchGuard guard;
  auto [gradients, parameter_gradients] =
      compute_gradients(geometry, load_operands(geometry, inputs),
                        load_grad_output(geometry, grad_output), compute_weight_gradient);
  const Parameters accumulators = view_accumulators(memory);
  for (size_t index = 0; index < accumulators.size(); ++index) {
    if (parameter_gradients[index].defined()) accumulators[index].add_(parameter_gradients[index]);
  }
  if (gradients.size() != inputs.size()) {
    std::vector<int64_t> channel_counts;
    channel_counts.reserve(inputs.size());
    for (const TensorSpec& input : spec_.inputs) channel_counts.push_back(input.channel_count);
    gradients = gradients.front().split_with_sizes(channel_counts, 1);
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    const GradInput& grad_input = grad_inputs[index];
    if (grad_input.gradient == nullptr) continue;
    const KernelInput& input = inputs[index];
    const at::Tensor y = view_crop(input.data, spec_.inputs[index], geometry, input);
    at::Tensor gradient = gradients[index];
    if (input.negative_slope != 1) {
      gradient =
          at::leaky_relu_backward(gradient, normalize_input(y, input), input.negative_slope, false);
    }
    const at::Tensor destination =
        view_crop(grad_input.gradient, spec_.inputs[index], geometry, input);
    destination.copy_(grad_input.accumulate ? destination + gradient : gradient);
    if (grad_input.sums != nullptr) accumulate_sums(grad_input.sums, gradient, y);
  }
}

at::Tensor LibtorchKernel::view_buffer(const void* data, at::IntArrayRef shape,
                                       at::ScalarType dtype) const {
  return at::from_blob(const_cast<void*>(data), shape, at::TensorOptions(device_).dtype(dtype));
}

LibtorchKernel::Parameters LibtorchKernel::view_parameters(const float* weight,
                                                           const float* bias) const {
  Parameters views;
  if (weight != nullptr)
    views[kWeightIndex] = view_buffer(weight, spec_.list_parameters().front().shape);
  if (bias != nullptr) views[kBiasIndex] = view_buffer(bias, {spec_.output.channel_count});
  return views;
}

LibtorchKernel::Parameters LibtorchKernel::view_accumulators(KernelMemory memory) const {
  const auto* state = reinterpret_cast<const float*>(memory.state);
  return view_parameters(weight_ != nullptr ? state : nullptr,
                         bias_ != nullptr ? state + spec_.count_weight_elements() : nullptr);
}

at::Tensor LibtorchKernel::view_images(const void* data, TensorSpec spec, int slice_count,
                                       Extent extent) const {
  return view_buffer(data, {slice_count, extent.height, extent.width, spec.channel_count},
                     to_scalar_type(spec.dtype))
      .permute({0, 3, 1, 2});
}

at::Tensor LibtorchKernel::view_crop(const void* data, TensorSpec spec, const Geometry& geometry,
                                     const KernelInput& input) const {
  return view_images(data, spec, geometry.slice_count, input.stored_extent)
      .narrow(2, input.crop_offset.y, geometry.input.height)
      .narrow(3, input.crop_offset.x, geometry.input.width);
}

at::Tensor LibtorchKernel::normalize_input(const at::Tensor& y, const KernelInput& input) const {
  if (input.scale == nullptr) return y.to(at::kFloat);
  return view_buffer(input.shift, {y.size(1), 1, 1})
      .addcmul(y, view_buffer(input.scale, {y.size(1), 1, 1}));
}

LibtorchKernel::Operands LibtorchKernel::load_operands(const Geometry& geometry,
                                                       std::span<const KernelInput> inputs) const {
  Operands operands;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const KernelInput& input = inputs[index];
    const at::Tensor y = view_crop(input.data, spec_.inputs[index], geometry, input);
    const at::Tensor normalized = normalize_input(y, input);
    operands.push_back(input.negative_slope == 1
                           ? normalized.detach()
                           : at::leaky_relu(normalized, input.negative_slope));
  }
  if (graph::is_variadic(spec_.op) || operands.size() == 1) return operands;
  return {at::cat(operands, 1)};
}

at::Tensor LibtorchKernel::load_grad_output(const Geometry& geometry,
                                            const GradOutput& grad_output) const {
  const auto view_output = [&](const void* data) {
    return view_images(data, spec_.output, geometry.slice_count, geometry.output);
  };
  const auto view_coefficients = [&](const float* data) {
    return view_buffer(data, {spec_.output.channel_count, 1, 1});
  };
  at::Tensor gradient = view_output(grad_output.gradient).to(at::kFloat);
  if (grad_output.y == nullptr) return gradient;
  return gradient * view_coefficients(grad_output.gradient_factor) +
         view_output(grad_output.y) * view_coefficients(grad_output.y_factor) +
         view_coefficients(grad_output.offset);
}

void LibtorchKernel::accumulate_sums(double* sums, const at::Tensor& a, const at::Tensor& b) const {
  const at::Tensor accumulators = view_buffer(sums, {2, a.size(1)}, at::kDouble);
  const at::Tensor values = a.to(at::kFloat);
  accumulators.select(0, 0).add_(values.sum(3).sum(at::IntArrayRef{0, 2}, false, at::kDouble));
  accumulators.select(0, 1).add_(
      (values * b).sum(3).sum(at::IntArrayRef{0, 2}, false, at::kDouble));
}

}  // namespace denoise::kernels::libtorch
