#include <ATen/Context.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/convolution_backward.h>

#include <algorithm>
#include <array>
#include <optional>

#include "kernels/libtorch/kernel.h"

namespace denoise::kernels::libtorch {
namespace {

/// Left, right, top and bottom, in pixels. A negative value crops.
using Padding = std::array<int64_t, 4>;

/// Pads before cropping, because a crop can exceed the unpadded size.
at::Tensor apply_padding(const at::Tensor& images, Padding padding) {
  Padding zero_padding{};
  for (size_t side = 0; side < padding.size(); ++side) {
    zero_padding[side] = std::max<int64_t>(padding[side], 0);
  }
  return at::constant_pad_nd(images, zero_padding)
      .narrow(3, zero_padding[0] - padding[0], images.size(3) + padding[0] + padding[1])
      .narrow(2, zero_padding[2] - padding[2], images.size(2) + padding[2] + padding[3]);
}

class DisableCudnnGuard {
 public:
  DisableCudnnGuard() { at::globalContext().setUserEnabledCuDNN(false); }
  ~DisableCudnnGuard() { at::globalContext().setUserEnabledCuDNN(was_enabled_); }
  DisableCudnnGuard(const DisableCudnnGuard&) = delete;
  DisableCudnnGuard& operator=(const DisableCudnnGuard&) = delete;

 private:
  bool was_enabled_ = at::globalContext().userEnabledCuDNN();
};

class ConvolutionKernel final : public LibtorchKernel {
 public:
  using LibtorchKernel::LibtorchKernel;

 private:
  at::Tensor compute_output(const Geometry& geometry, const Operands& operands) override {
    const auto [weight, bias] = view_parameters();
    at::Tensor output =
        at::convolution(pad_input(geometry, operands.front()), weight.to(get_compute_dtype()), {},
                        conv_.stride, 0, conv_.dilation, false, 0, conv_.group_count)
            .to(at::kFloat);
    if (bias.defined()) output += bias.view({-1, 1, 1});
    return output;
  }

  Gradients compute_gradients(const Geometry& geometry, const Operands& operands,
                              const at::Tensor& dy, bool compute_weight_gradient) override {
    const auto [weight, bias] = view_parameters();
    const at::Tensor padded = pad_input(geometry, operands.front());
    // cuDNN treats a one-channel input as NCHW and selects a Winograd algorithm whose weight
    // gradient has a relative error of 1e-4. LibTorch's native convolution is fast enough here.
    std::optional<DisableCudnnGuard> cudnn_guard;
    if (padded.is_cuda() && get_spec().get_input_channel_count() == 1) cudnn_guard.emplace();
    const auto [padded_gradient, weight_gradient, unused_bias_gradient] = at::convolution_backward(
        dy.to(padded.scalar_type()).contiguous(padded.suggest_memory_format()), padded,
        weight.to(padded.scalar_type()), {}, conv_.stride, 0, conv_.dilation, false, 0,
        conv_.group_count, {true, compute_weight_gradient, false});
    Padding inverse_padding = compute_padding(geometry);
    for (int64_t& length : inverse_padding) length = -length;
    Gradients gradients{Operands{apply_padding(padded_gradient, inverse_padding).to(at::kFloat)}};
    if (!compute_weight_gradient) return gradients;
    gradients.parameters[kWeightIndex] = weight_gradient;
    if (bias.defined()) gradients.parameters[kBiasIndex] = dy.sum({0, 2, 3}, false, at::kDouble);
    return gradients;
  }

  [[nodiscard]] at::ScalarType get_compute_dtype() const {
    const KernelSpec& spec = get_spec();
    const bool reads_image = std::ranges::all_of(
        spec.inputs, [](TensorSpec input) { return input.dtype == DType::kFloat32; });
    return reads_image ? at::kFloat : to_scalar_type(spec.output.dtype);
  }

  [[nodiscard]] Padding compute_padding(const Geometry& geometry) const {
    const auto compute_padded_length = [this](int output_length) {
      return (output_length - 1) * conv_.stride + conv_.get_span();
    };
    const auto [top, left] = geometry.get_padding(conv_);
    return {left, compute_padded_length(geometry.output.width) - geometry.input.width - left, top,
            compute_padded_length(geometry.output.height) - geometry.input.height - top};
  }

  [[nodiscard]] at::Tensor pad_input(const Geometry& geometry, const at::Tensor& input) const {
    // oneDNN's channels-last backward pass can take minutes per slice.
    const auto format =
        get_device().is_cpu() ? at::MemoryFormat::Contiguous : at::MemoryFormat::ChannelsLast;
    return apply_padding(input.to(get_compute_dtype()), compute_padding(geometry))
        .contiguous(format);
  }

  graph::ops::Conv conv_ = get_spec().get_conv();
};

}  // namespace

std::unique_ptr<Kernel> create_convolution_kernel(const KernelSpec& spec, at::Device device) {
  return std::make_unique<ConvolutionKernel>(spec, device);
}

}  // namespace denoise::kernels::libtorch
