#include "kernels/cuda/invocation.h"

#include <algorithm>

#include "kernels/cuda/lowering.h"
#include "kernels/cuda/runtime.h"

namespace denoise::kernels::cuda {

Invocation::Invocation(cudaStream_t stream, const KernelSpec& spec, const Geometry& geometry,
                       KernelInputs inputs, KernelMemory memory)
    : stream_(stream),
      spec_(spec),
      geometry_(geometry),
      inputs_(inputs),
      workspace_(memory.workspace),
      layout_(compute_workspace_layout(spec, geometry)) {}

ViewShape Invocation::get_input_shape(size_t input_index) const {
  return {geometry_.slice_count, geometry_.input, spec_.inputs[input_index].channel_count};
}

ViewShape Invocation::get_output_shape() const {
  return {geometry_.slice_count, geometry_.output, spec_.output.channel_count};
}

TensorView Invocation::get_input(size_t input_index) const {
  const KernelInput& input = inputs_[input_index];
  return {const_cast<void*>(input.data), spec_.inputs[input_index], input.stored_extent,
          input.crop_offset};
}

ActivationArgs Invocation::get_activation(size_t input_index) const {
  const KernelInput& input = inputs_[input_index];
  return {input.scale, input.shift, input.negative_slope};
}

TensorView Invocation::make_output_view(const void* data) const {
  return {const_cast<void*>(data), spec_.output, geometry_.output, {}};
}

GradInputView Invocation::make_grad_input_view(size_t input_index,
                                               const GradInput& grad_input) const {
  TensorView gradient = get_input(input_index);
  gradient.data = grad_input.gradient;
  return {get_input(input_index), get_activation(input_index), gradient, grad_input.accumulate};
}

GradOutputView Invocation::make_grad_output_view(const GradOutput& grad_output) const {
  return {make_output_view(grad_output.gradient), make_output_view(grad_output.y),
          grad_output.gradient_factor, grad_output.y_factor, grad_output.offset};
}

ReductionBuffers Invocation::make_reduction(double* sums, float* bias_gradient,
                                            float* weight_gradient) const {
  return {reinterpret_cast<float*>(workspace_.data() + layout_.partials_offset), sums,
          bias_gradient, weight_gradient};
}

TensorView Invocation::get_dy() const {
  TensorView dy = make_output_view(workspace_.data() + layout_.dy_offset);
  dy.spec.dtype = get_compute_dtype(spec_);
  return dy;
}

std::span<std::byte> Invocation::get_scratch() const {
  return workspace_.subspan(layout_.scratch_offset, layout_.size_bytes - layout_.scratch_offset);
}

void Invocation::gather_inputs(TensorView z) const {
  clear_padding(z);
  // A tile within the padding has input pixels outside the buffer; clip the copy to the buffer.
  const Offset clip_offset{std::max(-z.origin.y, 0), std::max(-z.origin.x, 0)};
  z.origin = {z.origin.y + clip_offset.y, z.origin.x + clip_offset.x};
  const Extent clipped_extent{
      std::min(geometry_.input.height - clip_offset.y, z.stored_extent.height - z.origin.y),
      std::min(geometry_.input.width - clip_offset.x, z.stored_extent.width - z.origin.x)};
  for (size_t input_index = 0; input_index < inputs_.size(); ++input_index) {
    TensorView y = get_input(input_index);
    y.origin = {y.origin.y + clip_offset.y, y.origin.x + clip_offset.x};
    launch_activation(stream_, {geometry_.slice_count, clipped_extent, y.spec.channel_count}, y,
                      get_activation(input_index), z, is_addition() && input_index > 0);
    if (!is_addition()) z.first_channel += y.spec.channel_count;
  }
}

TensorView Invocation::compute_dy(const GradOutput& grad_output) const {
  if (grad_output.y == nullptr && get_compute_dtype(spec_) == spec_.output.dtype) {
    return make_output_view(grad_output.gradient);
  }
  launch_batch_norm_backward(stream_, get_output_shape(), make_grad_output_view(grad_output),
                             get_dy());
  return get_dy();
}

void Invocation::scatter_gradients(TensorView dz, GradInputs grad_inputs, TensorView z) const {
  if (z.data != nullptr) clear_padding(z);
  for (size_t input_index = 0; input_index < inputs_.size(); ++input_index) {
    const GradInput& grad_input = grad_inputs[input_index];
    const ViewShape shape = get_input_shape(input_index);
    if (grad_input.gradient != nullptr) {
      launch_activation_backward(stream_, shape, dz, make_grad_input_view(input_index, grad_input),
                                 z, make_reduction(grad_input.sums));
    } else if (z.data != nullptr) {
      launch_activation(stream_, shape, get_input(input_index), get_activation(input_index), z);
    }
    if (is_addition()) continue;
    dz.first_channel += shape.channel_count;
    z.first_channel = dz.first_channel;
  }
}

TensorView Invocation::make_input_buffer_view(Bytes workspace_offset) const {
  const InputBufferLayout buffer_layout = compute_input_buffer_layout(spec_, geometry_);
  return {workspace_.data() + workspace_offset,
          {spec_.get_input_channel_count(), get_compute_dtype(spec_)},
          buffer_layout.extent,
          buffer_layout.input_origin};
}

bool Invocation::is_addition() const { return select_kernel_kind(spec_.op) == KernelKind::kSum; }

void Invocation::clear_padding(TensorView buffer) const {
  if (buffer.stored_extent == geometry_.input && buffer.origin == Offset{}) return;
  const Bytes size_bytes = geometry_.slice_count * buffer.stored_extent.get_pixel_count() *
                           buffer.spec.channel_count * get_element_bytes(buffer.spec.dtype);
  check_cuda(cudaMemsetAsync(buffer.data, 0, size_bytes, stream_));
}

}  // namespace denoise::kernels::cuda
