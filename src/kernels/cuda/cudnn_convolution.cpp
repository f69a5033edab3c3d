#include <utility>

#include "kernels/cuda/convolution.h"
#include "kernels/cuda/cudnn.h"

namespace denoise::kernels::cuda {
namespace {

// A weight gradient is a sum over about 10^6 pixels. Unscaled, it would overflow fp16 first, and
// force a loss scale at which the activation gradients underflow.
constexpr float kFp16WeightGradientScale = 0x1p-10F;

class CudnnConvolution final : public Convolution {
 public:
  CudnnConvolution(KernelSpec spec, cudaStream_t stream, CudnnContext& cudnn)
      : Convolution(std::move(spec), stream), cudnn_(cudnn) {}

  void load_weights(const float* weight, const float* bias, KernelMemory memory) override {
    Convolution::load_weights(weight, bias, memory);
    launch_weight_packing(stream_, get_weight_shape(), weight, get_packed_weight(memory));
  }

  void forward(const Geometry& geometry, KernelInputs inputs, void* y, double* sums,
               KernelMemory memory) override {
    const Invocation invocation(stream_, spec_, geometry, inputs, memory);
    const TensorView output = invocation.make_output_view(y);
    const TensorView conv_output =
        get_compute_dtype(spec_) == spec_.output.dtype ? output : invocation.get_dy();
    invocation.gather_inputs(invocation.get_z());
    cudnn_.run_convolution(make_problem(ConvPass::kForward, geometry),
                           {invocation.get_z().data, get_packed_weight(memory), conv_output.data},
                           invocation.get_scratch());
    if (bias_ != nullptr || conv_output.data != y) {  // adds the bias and converts the dtype
      launch_activation(stream_, invocation.get_output_shape(), conv_output, {.shift = bias_},
                        output);
    }
    launch_channel_sums(stream_, invocation.get_output_shape(), output,
                        invocation.make_reduction(sums));
  }

  void backward(const Geometry& geometry, KernelInputs inputs, const GradOutput& grad_output,
                GradInputs grad_inputs, bool compute_weight_gradient,
                KernelMemory memory) override {
    const Invocation invocation(stream_, spec_, geometry, inputs, memory);
    const TensorView dy = invocation.compute_dy(grad_output);
    if (is_any_requested(grad_inputs)) {
      cudnn_.run_convolution(make_problem(ConvPass::kInputGradient, geometry),
                             {invocation.get_dz().data, get_packed_weight(memory), dy.data},
                             invocation.get_scratch());
    }
    invocation.scatter_gradients(invocation.get_dz(), grad_inputs,
                                 compute_weight_gradient ? invocation.get_z() : TensorView{});
    if (!compute_weight_gradient) return;

    const ConvProblem problem = make_problem(ConvPass::kWeightGradient, geometry);
    void* packed_gradient = memory.state + state_layout_.packed_gradient_offset;
    cudnn_.run_convolution(problem, {invocation.get_z().data, packed_gradient, dy.data},
                           invocation.get_scratch());
    launch_gradient_accumulation(stream_, get_weight_shape(), packed_gradient,
                                 1 / problem.result_scale, weight_gradient_);
    launch_channel_sums(stream_, invocation.get_output_shape(), dy,
                        invocation.make_reduction(nullptr, bias_gradient_));
  }

 private:
  [[nodiscard]] void* get_packed_weight(KernelMemory memory) const {
    return memory.state + state_layout_.packed_weight_offset;
  }

  [[nodiscard]] ConvProblem make_problem(ConvPass pass, const Geometry& geometry) const {
    const InputBufferLayout input_layout = compute_input_buffer_layout(spec_, geometry);
    const DType dtype = get_compute_dtype(spec_);
    const bool needs_scaling = pass == ConvPass::kWeightGradient && dtype == DType::kFloat16;
    return {.pass = pass,
            .dtype = dtype,
            .slice_count = geometry.slice_count,
            .input_extent = input_layout.extent,
            .output_extent = geometry.output,
            .input_channel_count = spec_.get_input_channel_count(),
            .output_channel_count = spec_.output.channel_count,
            .kernel_size = conv_.kernel_size,
            .stride = conv_.stride,
            .dilation = conv_.dilation,
            .padding = input_layout.padding,
            .result_scale = needs_scaling ? kFp16WeightGradientScale : 1,
            .is_recurring = spec_.is_training};
  }

  CudnnContext& cudnn_;
};

}  // namespace

std::unique_ptr<Kernel> create_cudnn_convolution(const KernelSpec& spec, cudaStream_t stream,
                                                 CudnnContext& cudnn) {
  return std::make_unique<CudnnConvolution>(spec, stream, cudnn);
}

}  // namespace denoise::kernels::cuda
