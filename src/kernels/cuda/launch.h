#pragma once

// Launchers of the CUDA kernels. Each enqueues its kernels on `stream` and returns without waiting.
// All pointers refer to device memory that the caller owns.
//
// Notation, as in kernels/kernel.h: y is a stored tensor, z is y after normalization and
// activation, and dy and dz are their gradients.

#include <cuda_runtime_api.h>

#include <cstdint>

#include "kernels/batch_norm.h"
#include "kernels/kernel.h"
#include "kernels/loss.h"

namespace denoise::kernels::cuda {

/// The start of a subtensor of a channels-last tensor. A ViewShape specifies its size.
struct TensorView {
  void* data = nullptr;  // null if an optional view is absent
  TensorSpec spec;
  Extent stored_extent;
  Offset origin;
  int first_channel = 0;
};

struct ViewShape {
  int slice_count = 0;
  Extent extent;
  int channel_count = 0;
};

/// The coefficients of activation_forward(). A null `scale` means 1, and a null `shift` means 0.
struct ActivationArgs {
  const float* scale = nullptr;
  const float* shift = nullptr;
  float negative_slope = 1;
};

/// The accumulators of a per-channel reduction. All except `partials` are optional.
struct ReductionBuffers {
  float* partials = nullptr;         // workspace: one row per thread block
  double* sums = nullptr;            // [2, channels]
  float* bias_gradient = nullptr;    // [channels]: the first row of `sums`
  float* weight_gradient = nullptr;  // [channels, taps]; single-channel convolutions only
};

/// A GradInput with its input: dz is propagated through the activation into `gradient`.
struct GradInputView {
  TensorView y;
  ActivationArgs activation;
  TensorView gradient;  // optional
  bool accumulate = false;
};

struct GradOutputView {
  TensorView gradient;
  TensorView y;  // without BatchNorm, `y` and the coefficients are null
  const float* gradient_factor = nullptr;
  const float* y_factor = nullptr;
  const float* offset = nullptr;
};

// elementwise.cu

void launch_activation(cudaStream_t stream, ViewShape shape, TensorView y,
                       ActivationArgs activation, TensorView z, bool accumulate = false);

/// Accumulates sum(y) and sum(y * y). Does nothing if `reduction.sums` and
/// `reduction.bias_gradient` are null.
void launch_channel_sums(cudaStream_t stream, ViewShape shape, TensorView y,
                         ReductionBuffers reduction);

void launch_batch_norm_backward(cudaStream_t stream, ViewShape shape,
                                const GradOutputView& grad_output, TensorView dy);

/// Propagates `dz` through the activation into `grad_input.gradient`. Also writes the optional view
/// `z`, which avoids a second read of y.
void launch_activation_backward(cudaStream_t stream, ViewShape shape, TensorView dz,
                                const GradInputView& grad_input, TensorView z,
                                ReductionBuffers reduction);

/// Adds the rows of `reduction.partials` to the accumulators. A row contains [channels, taps]
/// weight gradients, followed by [2, channels] sums.
void launch_partial_reduction(cudaStream_t stream, int row_count, int channel_count, int tap_count,
                              ReductionBuffers reduction);

// single_channel_stencil.cu. `shape` describes the multichannel tensor. Weights are
// [channels, kernel_size, kernel_size].

/// A single-channel fp32 tensor, with the padding and kernel size of its convolution.
struct ImageView {
  const float* data = nullptr;
  Extent extent;
  Offset padding;
  int kernel_size = 1;
};

void launch_single_input_forward(cudaStream_t stream, ViewShape shape, ImageView input,
                                 const float* weight, const float* bias, TensorView y,
                                 ReductionBuffers reduction);

void launch_single_input_weight_gradient(cudaStream_t stream, ViewShape shape, ImageView input,
                                         const GradOutputView& grad_output,
                                         ReductionBuffers reduction);

void launch_single_output_backward(cudaStream_t stream, ViewShape shape, ImageView dy,
                                   const float* weight, const GradInputView& grad_input,
                                   ReductionBuffers reduction);

// single_channel_reduction.cu

/// Convolves the activated `y` to one channel, and writes one partial image per 32 input channels.
/// `shape` has the output's extent and the input's channel count. `input_geometry.data` is unused.
/// `is_transposed` flips the taps and the padding, which computes an input gradient.
void launch_single_output_forward(cudaStream_t stream, ViewShape shape, ImageView input_geometry,
                                  TensorView y, ActivationArgs activation, const float* weight,
                                  float* partial_images, bool is_transposed = false);

/// Writes the sum of `partial_images` and the optional scalar `bias` to `y`.
void launch_partial_image_sum(cudaStream_t stream, const float* partial_images, int image_count,
                              int64_t pixel_count, const float* bias, float* y);

// upsample.cu. `z`, `y`, `dy` and `dz` are dense tensors.

void launch_upsample(cudaStream_t stream, const Geometry& geometry, TensorSpec spec, const void* z,
                     void* y);

void launch_upsample_backward(cudaStream_t stream, const Geometry& geometry, TensorSpec spec,
                              const void* dy, void* dz);

// parameters.cu

struct WeightShape {
  int output_channel_count = 0;
  int input_channel_count = 0;
  int tap_count = 0;
  DType packed_dtype = DType::kFloat32;
};

/// Converts PyTorch's [out, in, taps] layout to cuDNN's [out, taps, in].
void launch_weight_packing(cudaStream_t stream, WeightShape shape, const float* weight,
                           void* packed_weight);

/// Adds `factor` times `packed_gradient` to `weight_gradient`, which has PyTorch's layout.
void launch_gradient_accumulation(cudaStream_t stream, WeightShape shape,
                                  const void* packed_gradient, float factor,
                                  float* weight_gradient);

void launch_batch_norm(cudaStream_t stream, BatchNormStep step, const BatchNormArgs& args);

/// Whether the build contains code for the current device.
bool can_load_kernels();

// loss.cu

/// `partials` must have kMaxReductionBlockCount elements.
void launch_loss(cudaStream_t stream, const LossArgs& args, double* partials);

}  // namespace denoise::kernels::cuda
