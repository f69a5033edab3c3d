#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "kernels/cuda/cudnn.h"
#include "kernels/cuda/invocation.h"
#include "kernels/cuda/runtime.h"

namespace denoise::kernels::cuda {

/// Base class of the convolution kernels. Parameter gradients accumulate in fp32 in
/// KernelMemory::state over all calls of a step.
class Convolution : public Kernel {
 public:
  Convolution(KernelSpec spec, cudaStream_t stream)
      : spec_(std::move(spec)),
        conv_(spec_.get_conv()),
        stream_(stream),
        state_layout_(compute_state_layout(spec_)) {}

  void load_weights(const float* weight, const float* bias, KernelMemory memory) override {
    weight_ = weight;
    bias_ = bias;
    weight_gradient_ = reinterpret_cast<float*>(memory.state + state_layout_.accumulator_offset);
    bias_gradient_ = bias != nullptr ? weight_gradient_ + get_weight_count() : nullptr;
    const size_t size_bytes = sizeof(float) * (get_weight_count() + spec_.output.channel_count);
    check_cuda(cudaMemsetAsync(weight_gradient_, 0, size_bytes, stream_));
  }

  void store_gradients(float* weight_gradient, float* bias_gradient,
                       KernelMemory /*memory*/) override {
    copy_floats(weight_gradient, weight_gradient_, get_weight_count());
    if (bias_gradient != nullptr) {
      copy_floats(bias_gradient, bias_gradient_, spec_.output.channel_count);
    }
  }

 protected:
  [[nodiscard]] int get_tap_count() const { return conv_.kernel_size * conv_.kernel_size; }

  [[nodiscard]] int64_t get_weight_count() const {
    return int64_t{spec_.output.channel_count} * spec_.get_input_channel_count() * get_tap_count();
  }

  [[nodiscard]] WeightShape get_weight_shape() const {
    return {spec_.output.channel_count, spec_.get_input_channel_count(), get_tap_count(),
            get_compute_dtype(spec_)};
  }

  [[nodiscard]] ImageView make_image_view(const void* data, Extent extent,
                                          const Geometry& geometry) const {
    return {static_cast<const float*>(data), extent, geometry.get_padding(conv_),
            conv_.kernel_size};
  }

  static bool is_any_requested(GradInputs grad_inputs) {
    return std::ranges::any_of(
        grad_inputs, [](const GradInput& grad_input) { return grad_input.gradient != nullptr; });
  }

  KernelSpec spec_;
  graph::ops::Conv conv_;
  cudaStream_t stream_;
  StateLayout state_layout_;
  const float* weight_ = nullptr;
  const float* bias_ = nullptr;
  float* weight_gradient_ = nullptr;
  float* bias_gradient_ = nullptr;

 private:
  void copy_floats(float* destination, const float* source, int64_t element_count) const {
    check_cuda(cudaMemcpyAsync(destination, source, sizeof(float) * element_count,
                               cudaMemcpyDeviceToDevice, stream_));
  }
};

std::unique_ptr<Kernel> create_single_input_convolution(const KernelSpec& spec,
                                                        cudaStream_t stream);
std::unique_ptr<Kernel> create_single_output_convolution(const KernelSpec& spec,
                                                         cudaStream_t stream);
std::unique_ptr<Kernel> create_hopper_convolution(const KernelSpec& spec, cudaStream_t stream);
std::unique_ptr<Kernel> create_cudnn_convolution(const KernelSpec& spec, cudaStream_t stream,
                                                 CudnnContext& cudnn);

}  // namespace denoise::kernels::cuda
