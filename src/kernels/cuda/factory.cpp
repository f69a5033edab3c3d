#include "kernels/cuda/factory.h"

#include <utility>

#include "kernels/cuda/convolution.h"
#include "kernels/cuda/invocation.h"

namespace denoise::kernels::cuda {
namespace {

/// Concatenation, addition and upsampling.
class ParameterlessKernel final : public Kernel {
 public:
  ParameterlessKernel(KernelSpec spec, cudaStream_t stream)
      : spec_(std::move(spec)),
        stream_(stream),
        is_upsample_(select_algorithm(spec_) == Algorithm::kUpsample) {}

  void forward(const Geometry& geometry, KernelInputs inputs, void* y, double* sums,
               KernelMemory memory) override {
    const Invocation invocation(stream_, spec_, geometry, inputs, memory);
    const TensorView output = invocation.make_output_view(y);
    invocation.gather_inputs(is_upsample_ ? invocation.get_z() : output);
    if (is_upsample_) launch_upsample(stream_, geometry, spec_.output, invocation.get_z().data, y);
    launch_channel_sums(stream_, invocation.get_output_shape(), output,
                        invocation.make_reduction(sums));
  }

  void backward(const Geometry& geometry, KernelInputs inputs, const GradOutput& grad_output,
                GradInputs grad_inputs, bool /*compute_weight_gradient*/,
                KernelMemory memory) override {
    const Invocation invocation(stream_, spec_, geometry, inputs, memory);
    const TensorView dy = invocation.compute_dy(grad_output);
    if (is_upsample_) {
      launch_upsample_backward(stream_, geometry, spec_.output, dy.data, invocation.get_dz().data);
    }
    invocation.scatter_gradients(is_upsample_ ? invocation.get_dz() : dy, grad_inputs);
  }

 private:
  KernelSpec spec_;
  cudaStream_t stream_;
  bool is_upsample_;
};

}  // namespace

std::unique_ptr<Kernel> create_kernel(const KernelSpec& spec, cudaStream_t stream,
                                      CudnnContext& cudnn) {
  switch (select_algorithm(spec)) {
    case Algorithm::kSingleInputChannel:
      return create_single_input_convolution(spec, stream);
    case Algorithm::kSingleOutputChannel:
      return create_single_output_convolution(spec, stream);
    case Algorithm::kCudnn:
      return create_cudnn_convolution(spec, stream, cudnn);
    case Algorithm::kHopper:
      return create_hopper_convolution(spec, stream);
    case Algorithm::kElementwise:
    case Algorithm::kUpsample:
      break;
  }
  return std::make_unique<ParameterlessKernel>(spec, stream);
}

}  // namespace denoise::kernels::cuda
