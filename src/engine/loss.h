// The losses as LibTorch operations. A loss without SSIM is elementwise, and the planned step
// computes it with kernels/loss.h instead. Images are slices x channels x height x width.
#pragma once

#include <ATen/core/Tensor.h>

#include "core/extent.h"
#include "engine/options.h"
#include "graph/graph.h"
#include "planner/workload.h"

namespace denoise::engine {

inline constexpr int kSsimWindowSize = 7;
/// SSIM's constants C1 and C2, for a data range of 1.
inline constexpr double kSsimLuminanceConstant = 0.01 * 0.01;
inline constexpr double kSsimContrastConstant = 0.03 * 0.03;

/// Returns the loss of a full batch, as a differentiable scalar.
at::Tensor compute_batch_loss(const Loss& loss, const at::Tensor& outputs,
                              const at::Tensor& targets);

/// Adds the halo and the memory that `loss` requires to `workload`. Throws InputError if the
/// training images are smaller than its window.
void add_loss_requirements(planner::Workload& workload, const Loss& loss, const graph::Graph& graph,
                           bool is_gpu);

/// The network's output for some slices, or for one tile. The tensors are on one device.
struct LossChunk {
  at::Tensor outputs;    // `region` of each slice
  at::Tensor gradients;  // like `outputs`
  at::Tensor targets;    // full slices
  Rect region;           // contains `interior` with its halo
  /// The pixels, and the centers of the SSIM windows, that this chunk contributes to the loss.
  Rect interior;
  int global_batch_size = 0;
};

/// Returns the chunk's part of the global batch's loss, as an fp64 scalar. Overwrites
/// `chunk.gradients` with its gradient times the scalar `loss_scale`. The temporary memory is
/// bounded, and add_loss_requirements() reserves it.
at::Tensor compute_chunk_loss(const Loss& loss, const LossChunk& chunk,
                              const at::Tensor& loss_scale);

}  // namespace denoise::engine
