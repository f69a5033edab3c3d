#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "kernels/kernel.h"

namespace denoise::kernels::cuda {

enum class ConvPass : uint8_t { kForward, kInputGradient, kWeightGradient };

/// One pass of a convolution on dense channels-last tensors. It is the key of the plan cache.
struct ConvProblem {
  ConvPass pass = ConvPass::kForward;
  DType dtype = DType::kFloat32;
  int slice_count = 0;
  Extent input_extent;
  Extent output_extent;
  int input_channel_count = 0;
  int output_channel_count = 0;
  int kernel_size = 1;
  int stride = 1;
  int dilation = 1;
  int padding = 0;
  float result_scale = 1;     // applied before the result is rounded to `dtype`
  bool is_recurring = false;  // enables autotuning, and exempts the plan from eviction

  auto operator<=>(const ConvProblem&) const = default;
};

/// Device pointers to the input, weight and output, or to their gradients, depending on the pass.
struct ConvTensors {
  void* input = nullptr;
  void* weight = nullptr;  // [out, k, k, in]
  void* output = nullptr;
};

/// Runs convolutions on the caller's buffers through cuDNN's graph API. Not thread-safe.
class CudnnContext {
 public:
  CudnnContext(cudaStream_t stream, bool is_deterministic);
  ~CudnnContext();
  CudnnContext(const CudnnContext&) = delete;
  CudnnContext& operator=(const CudnnContext&) = delete;

  /// Enqueues the pass. The first call for a recurring problem autotunes the engines that fit in
  /// `workspace`, which synchronizes the stream. Throws Error if cuDNN has no engine for it.
  void run_convolution(const ConvProblem& problem, const ConvTensors& tensors,
                       std::span<std::byte> workspace);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace denoise::kernels::cuda
