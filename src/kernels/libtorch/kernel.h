#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/InferenceMode.h>

#include <array>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "kernels/kernel.h"

namespace denoise::kernels::libtorch {

at::ScalarType to_scalar_type(DType dtype);

/// Enables autograd and disables inference mode and autocast, regardless of the caller's settings.
class DispatchGuard {
 private:
  c10::InferenceMode inference_mode_{false};
  c10::impl::ExcludeDispatchKeyGuard autocast_guard_{c10::autocast_dispatch_keyset};
};

/// The prologue and epilogue of a Kernel on LibTorch's operations, which allocate their temporaries
/// outside the planned arena. Subclasses see fp32 tensors, slices x channels x height x width. In
/// training, the state is the gradient of the weight, followed by that of the bias.
class LibtorchKernel : public Kernel {
 public:
  LibtorchKernel(KernelSpec spec, at::Device device) : spec_(std::move(spec)), device_(device) {}

  void load_weights(const float* weight, const float* bias, KernelMemory memory) final;
  void store_gradients(float* weight_gradient, float* bias_gradient, KernelMemory memory) final;

  void forward(const Geometry& geometry, std::span<const KernelInput> inputs, void* y, double* sums,
               KernelMemory memory) final;

  void backward(const Geometry& geometry, std::span<const KernelInput> inputs,
                const GradOutput& grad_output, std::span<const GradInput> grad_inputs,
                bool compute_weight_gradient, KernelMemory memory) final;

 protected:
  /// The activated inputs: one tensor per operand if the operation is variadic, and otherwise their
  /// concatenation.
  using Operands = std::vector<at::Tensor>;

  using Parameters = std::array<at::Tensor, 2>;  // undefined where absent
  static constexpr size_t kWeightIndex = 0;
  static constexpr size_t kBiasIndex = 1;

  struct Gradients {
    Operands operands;
    Parameters parameters{};  // undefined unless requested
  };

  virtual at::Tensor compute_output(const Geometry& geometry, const Operands& operands) = 0;

  virtual Gradients compute_gradients(const Geometry& geometry, const Operands& operands,
                                      const at::Tensor& dy, bool compute_weight_gradient) = 0;

  /// New views of the arguments of load_weights().
  [[nodiscard]] Parameters view_parameters() const { return view_parameters(weight_, bias_); }

  [[nodiscard]] const KernelSpec& get_spec() const { return spec_; }
  [[nodiscard]] at::Device get_device() const { return device_; }

 private:
  /// A non-owning view of device memory.
  [[nodiscard]] at::Tensor view_buffer(const void* data, at::IntArrayRef shape,
                                       at::ScalarType dtype = at::kFloat) const;
  [[nodiscard]] Parameters view_parameters(const float* weight, const float* bias) const;
  [[nodiscard]] Parameters view_accumulators(KernelMemory memory) const;
  [[nodiscard]] at::Tensor view_images(const void* data, TensorSpec spec, int slice_count,
                                       Extent extent) const;
  [[nodiscard]] at::Tensor view_crop(const void* data, TensorSpec spec, const Geometry& geometry,
                                     const KernelInput& input) const;
  [[nodiscard]] at::Tensor normalize_input(const at::Tensor& y, const KernelInput& input) const;
  [[nodiscard]] Operands load_operands(const Geometry& geometry,
                                       std::span<const KernelInput> inputs) const;
  [[nodiscard]] at::Tensor load_grad_output(const Geometry& geometry,
                                            const GradOutput& grad_output) const;

  /// Accumulates sum(a), then sum(a * b), per channel.
  void accumulate_sums(double* sums, const at::Tensor& a, const at::Tensor& b) const;

  KernelSpec spec_;
  at::Device device_;
  const float* weight_ = nullptr;
  const float* bias_ = nullptr;
};

/// Computes in the output's dtype, and does not repeat the forward pass in the backward pass.
std::unique_ptr<Kernel> create_convolution_kernel(const KernelSpec& spec, at::Device device);

/// Requires Upsample::is_aligned_bilinear(), which depends on the position of a tile.
std::unique_ptr<Kernel> create_upsample_kernel(const KernelSpec& spec, at::Device device);

/// Any other operation, through apply_op and autograd. Its backward() calls autograd's engine,
/// which is reentrant but requires that the calling thread does not hold Python's GIL.
std::unique_ptr<Kernel> create_generic_kernel(const KernelSpec& spec, at::Device device);

/// Adapts a `convolution` of any back end to KernelSpec::has_transposed_weight.
std::unique_ptr<Kernel> wrap_transposed_weight(const KernelSpec& spec, at::Device device,
                                               std::unique_ptr<Kernel> convolution);

}  // namespace denoise::kernels::libtorch
