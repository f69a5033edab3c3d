#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <span>

#include "kernels/cuda/footprint.h"
#include "kernels/cuda/launch.h"

namespace denoise::kernels::cuda {

using KernelInputs = std::span<const KernelInput>;
using GradInputs = std::span<const GradInput>;

/// One call of Kernel::forward or Kernel::backward: views of its tensors, and the elementwise
/// passes before and after the operation. The constructor's arguments must outlive this object.
class Invocation {
 public:
  Invocation(cudaStream_t stream, const KernelSpec& spec, const Geometry& geometry,
             KernelInputs inputs, KernelMemory memory);

  [[nodiscard]] ViewShape get_input_shape(size_t input_index) const;
  [[nodiscard]] ViewShape get_output_shape() const;
  [[nodiscard]] TensorView get_input(size_t input_index) const;
  [[nodiscard]] ActivationArgs get_activation(size_t input_index) const;

  [[nodiscard]] TensorView make_output_view(const void* data) const;
  [[nodiscard]] GradInputView make_grad_input_view(size_t input_index,
                                                   const GradInput& grad_input) const;
  [[nodiscard]] GradOutputView make_grad_output_view(const GradOutput& grad_output) const;
  [[nodiscard]] ReductionBuffers make_reduction(double* sums, float* bias_gradient = nullptr,
                                                float* weight_gradient = nullptr) const;

  /// Workspace buffers; see WorkspaceLayout.
  [[nodiscard]] TensorView get_z() const { return make_input_buffer_view(layout_.z_offset); }
  [[nodiscard]] TensorView get_dz() const { return make_input_buffer_view(layout_.dz_offset); }
  [[nodiscard]] TensorView get_dy() const;
  [[nodiscard]] std::span<std::byte> get_scratch() const;

  /// Writes the concatenation of the activated inputs to `z`, or their sum for an addition.
  void gather_inputs(TensorView z) const;

  /// Returns dy in the compute dtype: `grad_output.gradient` itself if it needs no conversion and
  /// no BatchNorm backward pass, and otherwise get_dy().
  [[nodiscard]] TensorView compute_dy(const GradOutput& grad_output) const;

  /// Propagates `dz` to each requested GradInput. The same pass fills the optional view `z`, like
  /// gather_inputs().
  void scatter_gradients(TensorView dz, GradInputs grad_inputs, TensorView z = {}) const;

 private:
  [[nodiscard]] TensorView make_input_buffer_view(Bytes workspace_offset) const;
  [[nodiscard]] bool is_addition() const;
  void clear_padding(TensorView buffer) const;

  cudaStream_t stream_;
  const KernelSpec& spec_;
  const Geometry& geometry_;
  KernelInputs inputs_;
  std::span<std::byte> workspace_;
  WorkspaceLayout layout_;
};

}  // namespace denoise::kernels::cuda
