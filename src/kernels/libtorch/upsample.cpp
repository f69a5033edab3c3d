#include <ATen/ops/zeros.h>

#include <algorithm>

#include "kernels/libtorch/kernel.h"

namespace denoise::kernels::libtorch {
namespace {

/// One axis of a region within a full tensor, in pixels.
struct AxisRegion {
  int origin = 0;
  int length = 0;
  int full_length = 0;
};

/// Linear weights, output.length x input.length, that align the corners of the full tensors.
at::Tensor compute_interpolation_matrix(AxisRegion input, AxisRegion output) {
  const double step = (input.full_length - 1.0) / std::max(output.full_length - 1, 1);
  at::Tensor matrix = at::zeros({output.length, input.length});
  auto weights = matrix.accessor<float, 2>();
  for (int row = 0; row < output.length; ++row) {
    const double position =
        std::clamp((output.origin + row) * step - input.origin, 0.0, input.length - 1.0);
    const auto left = static_cast<int>(position);
    weights[row][left] = static_cast<float>(1 + left - position);
    if (left + 1 < input.length) weights[row][left + 1] = static_cast<float>(position - left);
  }
  return matrix;
}

class UpsampleKernel final : public LibtorchKernel {
 public:
  using LibtorchKernel::LibtorchKernel;

 private:
  at::Tensor compute_output(const Geometry& geometry, const Operands& operands) override {
    return compute_vertical_weights(geometry)
        .matmul(operands.front())
        .matmul(compute_horizontal_weights(geometry).t());
  }

  Gradients compute_gradients(const Geometry& geometry, const Operands& /*operands*/,
                              const at::Tensor& dy, bool /*compute_weight_gradient*/) override {
    return {Operands{compute_vertical_weights(geometry).t().matmul(dy).matmul(
        compute_horizontal_weights(geometry))}};
  }

  [[nodiscard]] at::Tensor compute_vertical_weights(const Geometry& geometry) const {
    return compute_interpolation_matrix(
               {geometry.input_origin.y, geometry.input.height, geometry.full_input.height},
               {geometry.output_origin.y, geometry.output.height, geometry.full_output.height})
        .to(get_device());
  }

  [[nodiscard]] at::Tensor compute_horizontal_weights(const Geometry& geometry) const {
    return compute_interpolation_matrix(
               {geometry.input_origin.x, geometry.input.width, geometry.full_input.width},
               {geometry.output_origin.x, geometry.output.width, geometry.full_output.width})
        .to(get_device());
  }
};

}  // namespace

std::unique_ptr<Kernel> create_upsample_kernel(const KernelSpec& spec, at::Device device) {
  return std::make_unique<UpsampleKernel>(spec, device);
}

}  // namespace denoise::kernels::libtorch
