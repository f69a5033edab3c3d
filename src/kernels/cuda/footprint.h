#pragma once

// Algorithm selection and scratch memory layout of the CUDA kernels. These functions are pure and
// part of every build, so that a machine without CUDA can plan for a GPU.

#include <cstdint>

#include "core/bytes.h"
#include "kernels/kernel.h"

namespace denoise::kernels::cuda {

/// The maximum grid size of a reduction. Each block writes one row of partial sums, and a second
/// kernel adds the rows in a fixed order, which makes the result deterministic.
inline constexpr int kMaxReductionBlockCount = 1024;

inline constexpr int kWarpSize = 32;

namespace hopper {

/// Each tensor's channel count must be a multiple of kChannelBlockSize.
inline constexpr int kChannelBlockSize = 32;

/// The maximum number of input or output channel blocks for which two tiles fit in shared memory.
inline constexpr int kMaxChannelBlockCount = 4;

/// The buffer size for partial weight gradients: the accumulator registers of 132 multiprocessors.
inline constexpr Bytes kWeightPartialBytes = 26 * kMiB;

}  // namespace hopper

enum class Algorithm : uint8_t {
  kElementwise,  // concatenation and addition
  kUpsample,
  kSingleInputChannel,   // direct convolution from one channel
  kSingleOutputChannel,  // direct convolution to one channel
  kHopper,               // convolution with the kernels in hopper/
  kCudnn,                // any other convolution
};

/// Throws Error if `spec.op` has no CUDA kernel; see lowering.h.
Algorithm select_algorithm(const KernelSpec& spec);

/// Returns the dtype of the workspace tensors: fp32 for a convolution with an fp32 input, and
/// otherwise the output's dtype.
DType get_compute_dtype(const KernelSpec& spec);

/// The buffer for the activated, concatenated input. cuDNN's fast engines require symmetric padding
/// that is smaller than the kernel span; any other padding is stored explicitly in this buffer.
struct InputBufferLayout {
  Extent extent;
  Offset input_origin;  // within the buffer
  int padding = 0;      // the implicit padding that the convolution still applies
};

InputBufferLayout compute_input_buffer_layout(const KernelSpec& spec, const Geometry& geometry);

/// Byte offsets into KernelMemory::workspace. An offset that the algorithm does not use is zero.
struct WorkspaceLayout {
  Bytes partials_offset = 0;  // partial sums of reductions
  Bytes z_offset = 0;         // the input buffer, or one partial image per 32 channels
  Bytes dz_offset = 0;        // the input buffer's gradient
  Bytes dy_offset = 0;        // the output's gradient, or the output before dtype conversion
  Bytes scratch_offset = 0;   // cuDNN's workspace, or kHopper's partial weight gradients
  Bytes size_bytes = 0;
};

WorkspaceLayout compute_workspace_layout(const KernelSpec& spec, const Geometry& geometry);

/// Byte offsets into a convolution's KernelMemory::state.
struct StateLayout {
  Bytes accumulator_offset = 0;      // fp32 weight gradient, followed by the bias gradient
  Bytes packed_weight_offset = 0;    // in the compute dtype; kCudnn: [out, k, k, in]
  Bytes packed_gradient_offset = 0;  // kCudnn: one call's weight gradient, in the same layout
  Bytes backward_weight_offset = 0;  // kHopper: the weight, packed for the backward pass
  Bytes size_bytes = 0;
};

StateLayout compute_state_layout(const KernelSpec& spec);

/// Returns the state and workspace sizes required by every call up to `max_geometry`.
Footprint compute_footprint(const KernelSpec& spec, const Geometry& max_geometry);

}  // namespace denoise::kernels::cuda
