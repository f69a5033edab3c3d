#include <ATen/ops/from_blob.h>

#include <utility>

#include "kernels/libtorch/kernel.h"

namespace denoise::kernels::libtorch {
namespace {

/// The state is the convolution's weight, followed by the convolution's own state.
class TransposedWeightKernel final : public Kernel {
 public:
  TransposedWeightKernel(KernelSpec spec, at::Device device, std::unique_ptr<Kernel> convolution)
      : spec_(std::move(spec)),
        device_(device),
        convolution_(std::move(convolution)),
        weight_bytes_(spec_.get_transposed_weight_bytes()) {}

  void load_weights(const float* weight, const float* bias, KernelMemory memory) override {
    const DispatchGuard guard;
    view_weight(memory.state, false).copy_(view_weight(weight, true).flip({2, 3}));
    convolution_->load_weights(reinterpret_cast<const float*>(memory.state), bias,
                               skip_weight(memory));
  }

  void forward(const Geometry& geometry, std::span<const KernelInput> inputs, void* y, double* sums,
               KernelMemory memory) override {
    convolution_->forward(geometry, inputs, y, sums, skip_weight(memory));
  }

  void backward(const Geometry& geometry, std::span<const KernelInput> inputs,
                const GradOutput& grad_output, std::span<const GradInput> grad_inputs,
                bool compute_weight_gradient, KernelMemory memory) override {
    convolution_->backward(geometry, inputs, grad_output, grad_inputs, compute_weight_gradient,
                           skip_weight(memory));
  }

  void store_gradients(float* weight_gradient, float* bias_gradient, KernelMemory memory) override {
    convolution_->store_gradients(weight_gradient, bias_gradient, skip_weight(memory));
    const DispatchGuard guard;
    view_weight(weight_gradient, true).copy_(view_weight(weight_gradient, false).flip({2, 3}));
  }

 private:
  /// Returns out x in x k x k. If `is_transposed`, `data` has the layout in x out x k x k.
  [[nodiscard]] at::Tensor view_weight(const void* data, bool is_transposed) const {
    std::vector<int64_t> shape = spec_.list_parameters().front().shape;
    if (is_transposed) std::swap(shape[0], shape[1]);
    const at::Tensor weight =
        at::from_blob(const_cast<void*>(data), shape, at::TensorOptions(device_).dtype(at::kFloat));
    return is_transposed ? weight.transpose(0, 1) : weight;
  }

  [[nodiscard]] KernelMemory skip_weight(KernelMemory memory) const {
    return {memory.state + weight_bytes_, memory.workspace};
  }

  KernelSpec spec_;
  at::Device device_;
  std::unique_ptr<Kernel> convolution_;
  Bytes weight_bytes_;
};

}  // namespace

std::unique_ptr<Kernel> wrap_transposed_weight(const KernelSpec& spec, at::Device device,
                                               std::unique_ptr<Kernel> convolution) {
  return std::make_unique<TransposedWeightKernel>(spec, device, std::move(convolution));
}

}  // namespace denoise::kernels::libtorch
