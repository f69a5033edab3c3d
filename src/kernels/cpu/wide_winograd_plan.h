#pragma once

#include "kernels/cpu/weight_packing.h"
#include "kernels/cpu/winograd_block.h"

namespace denoise::kernels::cpu {

/// The buffers of one pass of wide_winograd_convolution.cpp. The source is z or dy, and the result
/// is y or dz. Offsets and strides are in floats.
struct WideWinogradPlan {
  /// The rows of one GEMM, which amortize the filter transform.
  static constexpr int64_t kTilesPerShard = 16 * kMicroKernelRowCount;
  /// The tiles of one vertical pass.
  static constexpr int64_t kTilesPerWindowBlock = 12;
  /// The source channels of one GEMM.
  static constexpr int64_t kChannelsPerBlock = 64;

  WideWinogradPlan() = default;

  /// Adds the packed filters to `state_layout`.
  WideWinogradPlan(const KernelSpec& spec, int thread_count, bool is_backward,
                   BufferLayout& state_layout);

  TileTransforms transforms{};
  PanelLayout panel_layout;  // [source channel, result channel]
  FilterPacker packer;
  int64_t shard_count = 1;  // of each round's tiles; at most the thread count
  int64_t taps_offset = 0;  // of the packed filters, in the state buffer

  TileBufferLayout source_layout;  // of each block of source channels, in the shared scratch
  int64_t source_block_stride = 0;
  int64_t shared_scratch_float_count = 0;

  // In Worker::scratch. Only the backward pass has `z_layout`.
  TileBufferLayout column_layout, filter_layout, result_layout, z_layout;
  int64_t scratch_float_count = 0;
};

}  // namespace denoise::kernels::cpu
