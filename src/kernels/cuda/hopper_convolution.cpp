#include <algorithm>

#include "core/error.h"
#include "kernels/cuda/convolution.h"
#include "kernels/cuda/hopper/launch.h"

namespace denoise::kernels::cuda {
namespace {

using hopper::kChannelBlockSize;

/// `block` describes an entire tensor; appends one block per kChannelBlockSize channels.
void append_blocks(hopper::Operand& operand, hopper::ChannelBlock block) {
  const auto advance_pointers = [](auto*&... pointers) {
    ((pointers += pointers != nullptr ? kChannelBlockSize : 0), ...);
  };
  for (int channel = 0; channel < block.y.spec.channel_count; channel += kChannelBlockSize) {
    block.y.first_channel = block.gradient.first_channel = channel;
    operand.blocks.at(operand.block_count++) = block;
    advance_pointers(block.activation.scale, block.activation.shift, block.gradient_factor,
                     block.y_factor, block.offset, block.bias, block.partials);
  }
}

/// The kernels address vectors of 8 channels with 30-bit offsets.
void check_pixel_count(const Geometry& geometry, KernelInputs inputs) {
  constexpr int64_t kMaxPixelCount =
      (int64_t{1} << 30) / (hopper::kMaxChannelBlockCount * kChannelBlockSize / 8);
  int64_t pixel_count = geometry.output.get_pixel_count();
  for (const KernelInput& input : inputs) {
    pixel_count = std::max(pixel_count, input.stored_extent.get_pixel_count());
  }
  pixel_count *= geometry.slice_count;
  if (pixel_count < kMaxPixelCount) return;
  throw InputError(
      "a Hopper convolution has {} pixels per call, expected fewer than {}; set `data.patch`",
      pixel_count, kMaxPixelCount);
}

class HopperConvolution final : public Convolution {
 public:
  using Convolution::Convolution;

  void load_weights(const float* weight, const float* bias, KernelMemory memory) override {
    Convolution::load_weights(weight, bias, memory);
    hopper::launch_fragment_packing(stream_, get_weight_shape(), /*is_backward=*/false, weight,
                                    memory.state + state_layout_.packed_weight_offset);
    if (!spec_.is_training) return;
    hopper::launch_fragment_packing(stream_, get_weight_shape(), /*is_backward=*/true, weight,
                                    memory.state + state_layout_.backward_weight_offset);
  }

  void forward(const Geometry& geometry, KernelInputs inputs, void* y, double* sums,
               KernelMemory memory) override {
    check_pixel_count(geometry, inputs);
    const Invocation invocation(stream_, spec_, geometry, inputs, memory);
    const ReductionBuffers reduction = invocation.make_reduction(sums);
    hopper::ConvArgs args = make_args(geometry.slice_count, geometry.input, geometry.output,
                                      geometry.get_padding(conv_));
    for (size_t input_index = 0; input_index < inputs.size(); ++input_index) {
      append_blocks(args.source, {.y = invocation.get_input(input_index),
                                  .activation = invocation.get_activation(input_index)});
    }
    append_blocks(
        args.destination,
        {.y = invocation.make_output_view(y), .bias = bias_, .partials = reduction.partials});
    const int row_count =
        hopper::launch_forward(stream_, args, memory.state + state_layout_.packed_weight_offset);
    if (sums != nullptr) {
      launch_partial_reduction(stream_, row_count, spec_.output.channel_count, 0, reduction);
    }
  }

  void backward(const Geometry& geometry, KernelInputs inputs, const GradOutput& grad_output,
                GradInputs grad_inputs, bool compute_weight_gradient,
                KernelMemory memory) override {
    const Invocation invocation(stream_, spec_, geometry, inputs, memory);
    const int padding = conv_.get_span() - 1 - conv_.padding;
    hopper::ConvArgs args =
        make_args(geometry.slice_count, geometry.output, geometry.input, {padding, padding});
    const bool has_batch_norm = grad_output.y != nullptr;
    append_blocks(
        args.source,
        {.y = invocation.make_output_view(has_batch_norm ? grad_output.y : grad_output.gradient),
         .gradient = invocation.make_output_view(grad_output.gradient),
         .gradient_factor = grad_output.gradient_factor,
         .y_factor = grad_output.y_factor,
         .offset = grad_output.offset,
         .dy = compute_weight_gradient && has_batch_norm ? invocation.get_dy().data : nullptr});
    for (size_t input_index = 0; input_index < inputs.size(); ++input_index) {
      const GradInputView view =
          invocation.make_grad_input_view(input_index, grad_inputs[input_index]);
      append_blocks(
          args.destination,
          {.y = view.y,
           .gradient = view.gradient,
           .activation = view.activation,
           .accumulate = view.accumulate,
           .partials = make_input_reduction(invocation, input_index, grad_inputs).partials});
    }

    TensorView dy =
        has_batch_norm ? invocation.get_dy() : invocation.make_output_view(grad_output.gradient);
    if (is_any_requested(grad_inputs)) {
      const int row_count = hopper::launch_backward(
          stream_, args, memory.state + state_layout_.backward_weight_offset);
      for (size_t input_index = 0; input_index < grad_inputs.size(); ++input_index) {
        if (grad_inputs[input_index].sums == nullptr) continue;
        launch_partial_reduction(stream_, row_count, spec_.inputs[input_index].channel_count, 0,
                                 make_input_reduction(invocation, input_index, grad_inputs));
      }
    } else {
      dy = invocation.compute_dy(grad_output);
    }
    if (!compute_weight_gradient) return;

    args.source.blocks.front().gradient = dy;
    hopper::launch_weight_gradient(
        stream_, args, reinterpret_cast<float*>(invocation.get_scratch().data()), weight_gradient_);
    launch_channel_sums(stream_, invocation.get_output_shape(), dy,
                        invocation.make_reduction(nullptr, bias_gradient_));
  }

 private:
  [[nodiscard]] hopper::ConvArgs make_args(int slice_count, Extent source_extent,
                                           Extent destination_extent, Offset padding) const {
    return {.slice_count = slice_count,
            .kernel_size = conv_.kernel_size,
            .dilation = conv_.dilation,
            .padding = padding,
            .source = {.extent = source_extent},
            .destination = {.extent = destination_extent}};
  }

  /// One launch processes all inputs, so each input has a separate range of the partial sums.
  [[nodiscard]] ReductionBuffers make_input_reduction(const Invocation& invocation,
                                                      size_t input_index,
                                                      GradInputs grad_inputs) const {
    ReductionBuffers reduction = invocation.make_reduction(grad_inputs[input_index].sums);
    for (size_t i = 0; i < input_index; ++i) {
      reduction.partials += int64_t{2} * kMaxReductionBlockCount * spec_.inputs[i].channel_count;
    }
    return reduction;
  }
};

}  // namespace

std::unique_ptr<Kernel> create_hopper_convolution(const KernelSpec& spec, cudaStream_t stream) {
  return std::make_unique<HopperConvolution>(spec, stream);
}

}  // namespace denoise::kernels::cuda
