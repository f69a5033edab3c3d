#include <ATen/ops/constant_pad_nd.h>

#include <algorithm>

#include "kernels/libtorch/kernel.h"
#include "kernels/libtorch/lowering.h"

namespace denoise::kernels::libtorch {
namespace {

/// Evaluates one axis of a tile as if it were a full tensor; see graph::Equivariance.
struct TileAxis {
  TileAxis(graph::Equivariance equivariance, int input_origin, int input_length,
           int full_input_length, int output_origin) {
    const auto [input_stride, output_stride, margin] = equivariance;
    const int stride_count = std::max(0, input_origin - margin) / input_stride;
    leading_padding = input_origin - stride_count * input_stride;
    trailing_padding = std::min(margin, full_input_length - input_origin - input_length);
    output_offset = output_origin - stride_count * output_stride;
  }

  int leading_padding;   // of the input, with pixels that the tile's output does not depend on
  int trailing_padding;  // likewise
  int output_offset;     // of the tile's output in the result
};

class GenericKernel final : public LibtorchKernel {
 public:
  using LibtorchKernel::LibtorchKernel;

 private:
  at::Tensor compute_output(const Geometry& geometry, const Operands& operands) override {
    return apply_to_tile(geometry, operands, view_parameters());
  }

  Gradients compute_gradients(const Geometry& geometry, const Operands& operands,
                              const at::Tensor& dy, bool compute_weight_gradient) override {
    const Parameters parameters = view_parameters();
    for (const at::Tensor& operand : operands) operand.requires_grad_(true);
    for (const at::Tensor& parameter : parameters) {
      if (parameter.defined()) parameter.requires_grad_(compute_weight_gradient);
    }
    // Calling the nodes without the engine would apply the settings of an enclosing backward pass.
    apply_to_tile(geometry, operands, parameters).backward(dy);
    Gradients gradients;
    for (const at::Tensor& operand : operands) gradients.operands.push_back(operand.grad());
    for (size_t index = 0; index < parameters.size(); ++index) {
      if (parameters[index].defined()) gradients.parameters[index] = parameters[index].grad();
    }
    return gradients;
  }

  [[nodiscard]] at::Tensor apply_to_tile(const Geometry& geometry, Operands operands,
                                         const Parameters& parameters) const {
    const graph::Op& op = get_spec().op;
    const TileAxis y(graph::get_equivariance(op), geometry.input_origin.y, geometry.input.height,
                     geometry.full_input.height, geometry.output_origin.y);
    const TileAxis x(graph::get_equivariance(op), geometry.input_origin.x, geometry.input.width,
                     geometry.full_input.width, geometry.output_origin.x);
    const std::array<int64_t, 4> padding{x.leading_padding, x.trailing_padding, y.leading_padding,
                                         y.trailing_padding};
    if (std::ranges::max(padding) > 0) {
      for (at::Tensor& operand : operands) operand = at::constant_pad_nd(operand, padding);
    }
    const auto get_tensor = [&](std::string_view name) {
      return parameters[name == "weight" ? kWeightIndex : kBiasIndex];
    };
    at::Tensor output = apply_op(op, {operands, get_tensor});
    if (geometry.output == geometry.full_output) return output;
    return output.narrow(2, y.output_offset, geometry.output.height)
        .narrow(3, x.output_offset, geometry.output.width);
  }
};

}  // namespace

std::unique_ptr<Kernel> create_generic_kernel(const KernelSpec& spec, at::Device device) {
  return std::make_unique<GenericKernel>(spec, device);
}

}  // namespace denoise::kernels::libtorch
