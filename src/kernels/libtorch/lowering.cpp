#include "kernels/libtorch/lowering.h"

#include <ATen/ops/_upsample_nearest_exact2d.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/batch_norm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/conv_transpose2d.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/group_norm.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/pad.h>
#include <ATen/ops/pixel_shuffle.h>
#include <ATen/ops/pixel_unshuffle.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/upsample_bicubic2d.h>
#include <ATen/ops/upsample_bilinear2d.h>

#include <algorithm>
#include <vector>

namespace denoise::kernels::libtorch {
namespace {

namespace ops = graph::ops;

/// With channels-last strides, oneDNN's backward pass can take minutes per slice, and the weight
/// gradient of a transposed convolution can be wrong. contiguous() alone would retain such strides
/// for one channel.
at::Tensor to_channels_first(const at::Tensor& images) {
  return images.contiguous().view(-1).view(images.sizes());
}

/// An operation without an overload is a compile error.
struct OpVisitor {
  const OpArguments& arguments;
  const at::Tensor& x = arguments.inputs.front();

  [[nodiscard]] at::Tensor get_parameter(std::string_view name, bool is_present = true) const {
    return is_present ? arguments.get_tensor(name) : at::Tensor();
  }

  [[nodiscard]] at::Tensor fold_inputs(const auto& combine) const {
    at::Tensor result = x;
    for (const at::Tensor& input : arguments.inputs.subspan(1)) result = combine(result, input);
    return result;
  }

  at::Tensor operator()(const ops::Input&) const { return x; }
  at::Tensor operator()(const ops::Relu&) const { return x.relu(); }
  at::Tensor operator()(const ops::Tanh&) const { return x.tanh(); }
  at::Tensor operator()(const ops::Sigmoid&) const { return x.sigmoid(); }
  at::Tensor operator()(const ops::Silu&) const { return at::silu(x); }
  at::Tensor operator()(const ops::Prelu&) const { return x.prelu(get_parameter("weight")); }

  at::Tensor operator()(const ops::Concat&) const {
    return at::cat(at::TensorList(arguments.inputs.data(), arguments.inputs.size()), 1);
  }

  at::Tensor operator()(const ops::LeakyRelu& op) const {
    return at::leaky_relu(x, op.negative_slope);
  }

  at::Tensor operator()(const ops::Gelu& op) const {
    return at::gelu(x, ops::Gelu::kApproximationNames[static_cast<size_t>(op.approximation)]);
  }

  at::Tensor operator()(const ops::Scale& op) const { return x.mul(op.factor).add(op.offset); }
  at::Tensor operator()(const ops::Narrow& op) const { return x.narrow(1, op.start, op.length); }

  at::Tensor operator()(const ops::PixelShuffle& op) const {
    return at::pixel_shuffle(x, op.factor);
  }

  at::Tensor operator()(const ops::PixelUnshuffle& op) const {
    return at::pixel_unshuffle(x, op.factor);
  }

  at::Tensor operator()(const ops::Upsample& op) const {
    const std::vector<int64_t> size{x.size(2) * op.factor, x.size(3) * op.factor};
    // For an integer factor, this equals `nearest` without its dependence on rounding.
    if (op.mode == ops::Upsample::Mode::kNearest) return at::_upsample_nearest_exact2d(x, size);
    return op.mode == ops::Upsample::Mode::kBicubic
               ? at::upsample_bicubic2d(x, size, op.aligns_corners)
               : at::upsample_bilinear2d(x, size, op.aligns_corners);
  }

  at::Tensor operator()(const ops::MaxPool& op) const {
    return at::max_pool2d(x, op.kernel_size, op.stride, op.padding, op.dilation, op.ceil_mode);
  }

  at::Tensor operator()(const ops::AvgPool& op) const {
    return at::avg_pool2d(x, op.kernel_size, op.stride, op.padding, op.ceil_mode,
                          op.counts_padding);
  }

  at::Tensor operator()(const ops::Pad& op) const {
    const auto [left, right, top, bottom] = op.margins;
    return at::pad(x, {left, right, top, bottom},
                   ops::Pad::kModeNames[static_cast<size_t>(op.mode)], op.value);
  }

  at::Tensor operator()(const ops::Conv& op) const {
    const bool pads_zeros = op.padding_mode == ops::PaddingMode::kConstant;
    return at::conv2d(to_channels_first(pads_zeros ? x : (*this)(op.get_pad())),
                      get_parameter("weight"), get_parameter("bias", op.has_bias), op.stride,
                      pads_zeros ? op.padding : 0, op.dilation, op.group_count);
  }

  at::Tensor operator()(const ops::ConvTranspose& op) const {
    const ops::Conv& filter = op.filter;
    return at::conv_transpose2d(
        to_channels_first(x), get_parameter("weight"), get_parameter("bias", filter.has_bias),
        filter.stride, filter.padding, op.output_padding, filter.group_count, filter.dilation);
  }

  at::Tensor operator()(const ops::BatchNorm& op) const {
    const auto& get_tensor = arguments.get_tensor;
    if (arguments.is_training) get_tensor("num_batches_tracked").add_(1);
    return at::batch_norm(to_channels_first(x), get_parameter("weight", op.is_affine),
                          get_parameter("bias", op.is_affine), get_tensor("running_mean"),
                          get_tensor("running_var"), arguments.is_training, op.momentum, op.epsilon,
                          true);
  }

  // The channels-last implementation computes the variance from raw moments, which is inaccurate.
  at::Tensor operator()(const ops::GroupNorm& op) const {
    return at::group_norm(to_channels_first(x), op.group_count,
                          get_parameter("weight", op.is_affine),
                          get_parameter("bias", op.is_affine), op.epsilon);
  }

  at::Tensor operator()(const ops::InstanceNorm& op) const {
    return (*this)(op.to_group_norm(static_cast<int>(x.size(1))));
  }

  at::Tensor operator()(const ops::Add&) const {
    return fold_inputs([](const at::Tensor& a, const at::Tensor& b) { return a.add(b); });
  }

  at::Tensor operator()(const ops::Subtract&) const {
    return fold_inputs([](const at::Tensor& a, const at::Tensor& b) { return a.sub(b); });
  }

  at::Tensor operator()(const ops::Multiply&) const {
    return fold_inputs([](const at::Tensor& a, const at::Tensor& b) { return a.mul(b); });
  }

  at::Tensor operator()(const ops::Crop&) const {
    at::Tensor cropped = x;
    for (const int axis : {2, 3}) {
      int64_t length = x.size(axis);
      for (const at::Tensor& input : arguments.inputs) length = std::min(length, input.size(axis));
      cropped = cropped.narrow(axis, (x.size(axis) - length) / 2, length);
    }
    return cropped;
  }
};

}  // namespace

at::Tensor apply_op(const graph::Op& op, const OpArguments& arguments) {
  return std::visit(OpVisitor{arguments}, op);
}

}  // namespace denoise::kernels::libtorch
