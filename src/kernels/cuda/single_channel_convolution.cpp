#include "kernels/cuda/convolution.h"

namespace denoise::kernels::cuda {
namespace {

int count_channel_groups(int channel_count) {
  return static_cast<int>(ceil_div(channel_count, kWarpSize));
}

class SingleInputConvolution final : public Convolution {
 public:
  using Convolution::Convolution;

  void forward(const Geometry& geometry, KernelInputs inputs, void* y, double* sums,
               KernelMemory memory) override {
    const Invocation invocation(stream_, spec_, geometry, inputs, memory);
    invocation.gather_inputs(invocation.get_z());
    launch_single_input_forward(stream_, invocation.get_output_shape(),
                                make_image_view(invocation.get_z().data, geometry.input, geometry),
                                weight_, bias_, invocation.make_output_view(y),
                                invocation.make_reduction(sums));
  }

  void backward(const Geometry& geometry, KernelInputs inputs, const GradOutput& grad_output,
                GradInputs grad_inputs, bool compute_weight_gradient,
                KernelMemory memory) override {
    const Invocation invocation(stream_, spec_, geometry, inputs, memory);
    if (compute_weight_gradient) {
      invocation.gather_inputs(invocation.get_z());
      launch_single_input_weight_gradient(
          stream_, invocation.get_output_shape(),
          make_image_view(invocation.get_z().data, geometry.input, geometry),
          invocation.make_grad_output_view(grad_output),
          invocation.make_reduction(nullptr, bias_gradient_, weight_gradient_));
    }
    if (!is_any_requested(grad_inputs)) return;

    // The input gradient is a transposed convolution with one output channel.
    auto* partial_images = static_cast<float*>(invocation.get_z().data);
    const int channel_count = spec_.output.channel_count;
    launch_single_output_forward(stream_, {geometry.slice_count, geometry.input, channel_count},
                                 make_image_view(nullptr, geometry.output, geometry),
                                 invocation.compute_dy(grad_output), {}, weight_, partial_images,
                                 /*is_transposed=*/true);
    launch_partial_image_sum(stream_, partial_images, count_channel_groups(channel_count),
                             geometry.slice_count * geometry.input.get_pixel_count(), nullptr,
                             static_cast<float*>(invocation.get_dz().data));
    invocation.scatter_gradients(invocation.get_dz(), grad_inputs);
  }
};

class SingleOutputConvolution final : public Convolution {
 public:
  using Convolution::Convolution;

  void forward(const Geometry& geometry, KernelInputs inputs, void* y, double* sums,
               KernelMemory memory) override {
    const Invocation invocation(stream_, spec_, geometry, inputs, memory);
    auto* partial_images = static_cast<float*>(invocation.get_z().data);
    const int64_t pixel_count = geometry.slice_count * geometry.output.get_pixel_count();
    const float* weight = weight_;
    int image_count = 0;
    for (size_t input_index = 0; input_index < inputs.size(); ++input_index) {
      const int channel_count = spec_.inputs[input_index].channel_count;
      launch_single_output_forward(stream_, {geometry.slice_count, geometry.output, channel_count},
                                   make_image_view(nullptr, geometry.input, geometry),
                                   invocation.get_input(input_index),
                                   invocation.get_activation(input_index), weight,
                                   partial_images + image_count * pixel_count);
      weight += int64_t{channel_count} * get_tap_count();
      image_count += count_channel_groups(channel_count);
    }
    launch_partial_image_sum(stream_, partial_images, image_count, pixel_count, bias_,
                             static_cast<float*>(y));
    launch_channel_sums(stream_, invocation.get_output_shape(), invocation.make_output_view(y),
                        invocation.make_reduction(sums));
  }

  void backward(const Geometry& geometry, KernelInputs inputs, const GradOutput& grad_output,
                GradInputs grad_inputs, bool compute_weight_gradient,
                KernelMemory memory) override {
    const Invocation invocation(stream_, spec_, geometry, inputs, memory);
    const TensorView dy = invocation.compute_dy(grad_output);
    if (compute_weight_gradient) {
      launch_channel_sums(stream_, invocation.get_output_shape(), dy,
                          invocation.make_reduction(nullptr, bias_gradient_));
    }
    int64_t weight_offset = 0;
    for (size_t input_index = 0; input_index < inputs.size(); ++input_index) {
      const GradInput& grad_input = grad_inputs[input_index];
      if (compute_weight_gradient || grad_input.gradient != nullptr) {
        float* weight_gradient =
            compute_weight_gradient ? weight_gradient_ + weight_offset : nullptr;
        launch_single_output_backward(
            stream_, invocation.get_input_shape(input_index),
            make_image_view(dy.data, geometry.output, geometry), weight_ + weight_offset,
            invocation.make_grad_input_view(input_index, grad_input),
            invocation.make_reduction(grad_input.sums, nullptr, weight_gradient));
      }
      weight_offset += int64_t{spec_.inputs[input_index].channel_count} * get_tap_count();
    }
  }
};

}  // namespace

std::unique_ptr<Kernel> create_single_input_convolution(const KernelSpec& spec,
                                                        cudaStream_t stream) {
  return std::make_unique<SingleInputConvolution>(spec, stream);
}

std::unique_ptr<Kernel> create_single_output_convolution(const KernelSpec& spec,
                                                         cudaStream_t stream) {
  return std::make_unique<SingleOutputConvolution>(spec, stream);
}

}  // namespace denoise::kernels::cuda
