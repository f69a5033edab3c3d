#include "kernels/cpu/wide_winograd_plan.h"

namespace denoise::kernels::cpu {
namespace {

// Narrow panels keep a worker's transformed filters in the cache, and provide more tasks.
constexpr int64_t kMaxPanelWidth = 32;

/// Returns the minimum number of shards of tiles for which the tasks, one per panel and shard, keep
/// 80% of the threads busy.
int64_t compute_shard_count(int64_t panel_count, int thread_count) {
  int64_t shard_count = 1;
  while (5 * panel_count * shard_count < 4 * round_up(panel_count * shard_count, thread_count)) {
    ++shard_count;
  }
  return shard_count;
}

}  // namespace

WideWinogradPlan::WideWinogradPlan(const KernelSpec& spec, int thread_count, bool is_backward,
                                   BufferLayout& state_layout)
    : transforms(
          get_tile_transforms(spec.get_conv().kernel_size, is_backward || !spec.is_training)) {
  const WeightLayout weights =
      is_backward ? get_backward_weight_layout(spec) : get_forward_weight_layout(spec);
  panel_layout = PanelLayout(weights.row_count, weights.column_count,
                             static_cast<int>(ceil_div(weights.column_count, kMaxPanelWidth)));
  packer = is_backward ? get_backward_filter_packer(spec, panel_layout)
                       : get_forward_filter_packer(spec, panel_layout);
  shard_count = compute_shard_count(panel_layout.get_panel_count(), thread_count);
  taps_offset = state_layout.add_array(packer.tap_count * panel_layout.size());

  const int point_count = transforms.get_point_count();
  BufferLayout source_block;
  source_layout = {source_block, point_count, shard_count * kTilesPerShard, kChannelsPerBlock};
  source_block_stride = source_block.size();
  shared_scratch_float_count = ceil_div(weights.row_count, kChannelsPerBlock) * source_block_stride;

  const Extent window = transforms.window_extent;
  const int64_t panel_width = panel_layout.panel_width;
  BufferLayout scratch_layout;
  // Full-vector access to an input at an unaligned channel offset overruns by up to one vector.
  column_layout = {scratch_layout, window.height, kTilesPerWindowBlock * window.width,
                   kChannelsPerBlock + kFloatsPerCacheLine};
  filter_layout = {scratch_layout, point_count, kChannelsPerBlock, panel_width};
  result_layout = {scratch_layout, point_count, kTilesPerShard, panel_width};
  if (is_backward) z_layout = {scratch_layout, point_count, kTilesPerShard, panel_width};
  scratch_float_count = scratch_layout.size();
}

}  // namespace denoise::kernels::cpu
