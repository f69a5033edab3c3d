#pragma once

// 3 x 3 and 5 x 5 convolutions in bf16 with Hopper's warpgroup matrix instructions (wgmma). cuDNN
// requires activated, concatenated operands in memory, and loads each pixel once per tap. These
// kernels activate and concatenate during the load, and load each tile once for all taps.

#include <cuda_runtime_api.h>

#include <array>

#include "kernels/cuda/footprint.h"
#include "kernels/cuda/launch.h"

namespace denoise::kernels::cuda::hopper {

/// kChannelBlockSize channels of a tensor, with the arguments of the fused prologue and epilogue.
/// Per-channel pointers start at the block's first channel.
struct ChannelBlock {
  TensorView y{};  // null data marks an unused block
  TensorView gradient{};
  ActivationArgs activation{};

  // Backward prologue, as in GradOutputView. The optional `dy` receives the result, which is an
  // operand of the weight gradient.
  const float* gradient_factor = nullptr;
  const float* y_factor = nullptr;
  const float* offset = nullptr;
  void* dy = nullptr;

  // Epilogue.
  const float* bias = nullptr;
  bool accumulate = false;
  float* partials = nullptr;  // [rows, 2, y.spec.channel_count]
};

struct Operand {
  std::array<ChannelBlock, kMaxChannelBlockCount> blocks{};
  int block_count = 0;
  Extent extent;
};

/// A stride-1 convolution from `source` to `destination`. In the backward pass, `source` is the
/// layer's output and `destination` is its input.
struct ConvArgs {
  int slice_count = 0;
  int kernel_size = 0;
  int dilation = 1;
  Offset padding;
  Operand source;
  Operand destination;
};

/// Converts a PyTorch weight to the register fragments of launch_forward() or launch_backward().
void launch_fragment_packing(cudaStream_t stream, WeightShape shape, bool is_backward,
                             const float* weight, void* packed_weight);

/// Convolves the source's activated y into the destination's y. Returns the number of rows written
/// to `partials`.
int launch_forward(cudaStream_t stream, const ConvArgs& args, const void* packed_weight);

/// Propagates the source's gradient through BatchNorm, the convolution and the destination's
/// activation. Returns the number of rows written to `partials`.
int launch_backward(cudaStream_t stream, const ConvArgs& args, const void* packed_weight);

/// Accumulates into `weight_gradient`. `args` are those of launch_backward(), with dy as the
/// gradient of the first source block. `partials` must be a buffer of kWeightPartialBytes bytes.
void launch_weight_gradient(cudaStream_t stream, const ConvArgs& args, float* partials,
                            float* weight_gradient);

}  // namespace denoise::kernels::cuda::hopper
