// Winograd convolution for layers whose transformed weights would exceed the cache. In each round,
// the workers first transform the windows of a set of tiles into shared scratch. Each then computes
// panels of the result's channels, and transforms the filters that it needs as it uses them. The
// weight gradient is transformed back immediately, so only untransformed weights are in memory.

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/implementations.h"
#include "kernels/cpu/wide_winograd_plan.h"

namespace denoise::kernels::cpu {
namespace {

constexpr int64_t kTilesPerShard = WideWinogradPlan::kTilesPerShard;
constexpr int64_t kTilesPerWindowBlock = WideWinogradPlan::kTilesPerWindowBlock;
constexpr int64_t kChannelsPerBlock = WideWinogradPlan::kChannelsPerBlock;

/// One panel of result channels, for one shard of a round's tiles.
struct PanelTask {
  int64_t shard_index;
  Range channels;
  Range tiles;
  int64_t first_source_row;  // the row of `tiles.begin` in the shared scratch
};

class WideWinogradConvolution final : public Convolution {
 public:
  WideWinogradConvolution(const KernelSpec& spec, int thread_count)
      : Convolution(spec, thread_count), forward_plan_(plan_pass(/*is_backward=*/false)) {
    if (!spec.is_training) return;
    backward_plan_ = plan_pass(/*is_backward=*/true);
    weight_gradient_offset_ = state_layout_.add_array(backward_plan_.shard_count * tap_count_ *
                                                      backward_plan_.panel_layout.size());
  }

 private:
  WideWinogradPlan plan_pass(bool is_backward) {
    const WideWinogradPlan plan(spec_, thread_count_, is_backward, state_layout_);
    reserve_scratch(plan.scratch_float_count);
    reserve_shared_scratch(plan.shared_scratch_float_count);
    return plan;
  }

  /// Returns the filters [tap_count_, panel_width] of one panel row.
  [[nodiscard]] float* get_taps(const WideWinogradPlan& plan, int64_t row, int64_t column,
                                KernelMemory memory) const {
    return get_state(memory,
                     plan.taps_offset + tap_count_ * plan.panel_layout.get_offset(row, column));
  }

  /// Returns one shard's gradient of get_taps(backward_plan_, row, column).
  [[nodiscard]] float* get_tap_gradients(int64_t shard_index, int64_t row, int64_t column,
                                         KernelMemory memory) const {
    const PanelLayout& layout = backward_plan_.panel_layout;
    const int64_t filter_offset = shard_index * layout.size() + layout.get_offset(row, column);
    return get_state(memory, weight_gradient_offset_ + tap_count_ * filter_offset);
  }

  void pack_weights(const float* weight, KernelMemory memory) override {
    const auto pack_filters = [&](const WideWinogradPlan& plan, int64_t gradient_count) {
      const auto pack_row = [&](const Worker& /*worker*/, int64_t row, int64_t column) {
        plan.packer.pack_row(weight, row, column, get_taps(plan, row, column, memory));
        for (int64_t i = 0; i < gradient_count; ++i) {
          std::fill_n(get_tap_gradients(i, row, column, memory), plan.packer.get_row_size(), 0.0F);
        }
      };
      parallel_for_panel_rows(plan.panel_layout, memory, pack_row);
    };
    pack_filters(forward_plan_, 0);
    if (spec_.is_training) pack_filters(backward_plan_, backward_plan_.shard_count);
  }

  void unpack_weight_gradient(float* weight_gradient, KernelMemory memory) override {
    const FilterPacker& packer = backward_plan_.packer;
    const auto unpack_row = [&](const Worker& worker, int64_t row, int64_t column) {
      std::copy_n(get_tap_gradients(0, row, column, memory), packer.get_row_size(), worker.scratch);
      for (int64_t i = 1; i < backward_plan_.shard_count; ++i) {
        add_scaled_array(get_tap_gradients(i, row, column, memory), 1, packer.get_row_size(),
                         worker.scratch);
      }
      packer.unpack_row(worker.scratch, row, column, weight_gradient);
    };
    parallel_for_panel_rows(backward_plan_.panel_layout, memory, unpack_row);
  }

  /// Returns the transformed windows of the block of source channels at `first_channel`.
  [[nodiscard]] TileBuffer get_source_block(const WideWinogradPlan& plan, int64_t first_channel,
                                            KernelMemory memory) const {
    return plan.source_layout.get_buffer(
        get_shared_scratch(memory) + first_channel / kChannelsPerBlock * plan.source_block_stride);
  }

  /// Calls `task(worker, index)` in parallel for each index in [0, `task_count`). The assignment
  /// to workers is dynamic, so results must not depend on it.
  template <typename Task>
  void parallel_for_tasks(int64_t task_count, KernelMemory memory, const Task& task) const {
    std::atomic<int64_t> next_index = 0;
    for_each_worker(memory, [&](const Worker& worker) {
      for (int64_t index = next_index++; index < task_count; index = next_index++) {
        task(worker, index);
      }
    });
  }

  /// For each round, transforms the windows of `source`, which start at `window_offset` from their
  /// tiles, and then calls `process_panel(worker, task)` in parallel.
  template <typename View, typename Task>
  void run_rounds(const WideWinogradPlan& plan, const TileGrid& grid,
                  const ConcatView<View>& source, Offset window_offset, KernelMemory memory,
                  const Task& process_panel) const {
    const PanelLayout& layout = plan.panel_layout;
    const Extent window = plan.transforms.window_extent;
    const int64_t channel_block_count = ceil_div(layout.depth, kChannelsPerBlock);
    for_each_block(grid.get_tile_range(), plan.shard_count * kTilesPerShard, [&](Range tiles) {
      const int64_t tile_block_count = ceil_div(tiles.size(), kTilesPerWindowBlock);
      const auto transform_block = [&](const Worker& worker, int64_t index) {
        const Range block_tiles = tiles.get_partition(index % tile_block_count, tile_block_count);
        const int64_t first_channel = index / tile_block_count * kChannelsPerBlock;
        const ConcatView<View> block_source =
            source.select_channels({first_channel, first_channel + kChannelsPerBlock});
        const TileBuffer columns = plan.column_layout.get_buffer(worker.scratch);
        const TileBuffer points = get_source_block(plan, first_channel, memory)
                                      .get_subbuffer(block_tiles.begin - tiles.begin);
        const WinogradBlock block(plan.transforms, grid, block_tiles);
        block.read_windows(block_source, window_offset, columns);
        for (int i = 0; i < window.height; ++i) {
          block.transform_windows(columns.get_row_matrix(i), block_source.channels.size(),
                                  points.skip_points(i * window.width));
        }
      };
      parallel_for_tasks(tile_block_count * channel_block_count, memory, transform_block);

      const auto run_panel_task = [&](const Worker& worker, int64_t index) {
        const int64_t shard_index = index / layout.get_panel_count();
        const int64_t column = index % layout.get_panel_count() * layout.panel_width;
        const Range shard = tiles.get_partition(shard_index, plan.shard_count);
        if (shard.empty()) return;
        const Range channels{column, std::min(column + layout.panel_width, layout.column_count)};
        process_panel(worker, PanelTask{shard_index, channels, shard, shard.begin - tiles.begin});
        // Each shard has fixed totals, so the order of the additions is independent of `worker`.
        Worker shard_worker = worker;
        shard_worker.total_sums = get_worker(static_cast<int>(shard_index), memory).total_sums;
        shard_worker.flush_partial_sums(channels);
      };
      parallel_for_tasks(plan.shard_count * layout.get_panel_count(), memory, run_panel_task);
    });
  }

  /// Multiplies the transformed source by the filters into the plan's result buffer, and by the
  /// transformed z into the weight gradient.
  void multiply_panel(const WideWinogradPlan& plan, const PanelTask& task, bool needs_result,
                      bool needs_weight_gradient, const Worker& worker, KernelMemory memory) const {
    const int64_t width = plan.panel_layout.panel_width;
    const int64_t column = task.channels.begin;
    const int64_t tile_count = task.tiles.size();
    const TileBuffer filters = plan.filter_layout.get_buffer(worker.scratch);
    const TileBuffer result = plan.result_layout.get_buffer(worker.scratch);
    const TileBuffer z = plan.z_layout.get_buffer(worker.scratch);
    Prefetcher prefetcher;
    for (int64_t row = 0; row < plan.panel_layout.depth; row += kChannelsPerBlock) {
      const int64_t row_count = std::min(kChannelsPerBlock, plan.panel_layout.depth - row);
      const TileBuffer source =
          get_source_block(plan, row, memory).get_subbuffer(task.first_source_row);
      for (int64_t i = 0; needs_result && i < row_count; ++i) {
        plan.transforms.transform_filters(get_taps(plan, row + i, column, memory), width,
                                          filters.get_subbuffer(i));
      }
      for (int p = 0; p < plan.transforms.get_point_count(); ++p) {
        const StridedMatrix source_matrix{source.get_matrix(p), source.row_stride};
        const PanelMatrix filter_panel{filters.get_matrix(p), width};
        if (needs_result) {
          run_gemm({tile_count,
                    row_count,
                    width,
                    width,
                    source_matrix,
                    filter_panel,
                    {result.get_matrix(p), width},
                    /*accumulate=*/row > 0,
                    {source.get_matrix(p + 1), tile_count * source.row_stride}},
                   prefetcher);
        }
        if (needs_weight_gradient) {  // overwrites the filters of point p
          run_gemm({row_count,
                    tile_count,
                    width,
                    width,
                    source_matrix.transpose(),
                    {z.get_matrix(p), width},
                    filter_panel,
                    /*accumulate=*/false,
                    {z.get_matrix(p + 1), tile_count * width}},
                   prefetcher);
        }
      }
      for (int64_t i = 0; needs_weight_gradient && i < row_count; ++i) {
        plan.transforms.accumulate_filter_gradients(
            filters.get_subbuffer(i), width,
            get_tap_gradients(task.shard_index, row + i, column, memory));
      }
    }
  }

  void read_panel(const TileGrid& grid, const PanelTask& task, const InputTensors& inputs,
                  const Worker& worker) const {
    const TileTransforms& transforms = backward_plan_.transforms;
    const TileBuffer columns = backward_plan_.column_layout.get_buffer(worker.scratch);
    const TileBuffer z = backward_plan_.z_layout.get_buffer(worker.scratch);
    for_each_block(task.tiles, kTilesPerWindowBlock, [&](Range tiles) {
      WinogradBlock(transforms, grid, tiles)
          .read_tiles(inputs.select_channels(task.channels), columns);
      const TileBuffer points = z.get_subbuffer(tiles.begin - task.tiles.begin);
      for (int i = 0; i < transforms.window_extent.height; ++i) {
        transforms.transform_tiles(columns.get_row_matrix(i), tiles.size(), task.channels.size(),
                                   points.skip_points(i * transforms.window_extent.width));
      }
    });
  }

  template <typename View>
  static void write_panel(const WideWinogradPlan& plan, const TileGrid& grid, const PanelTask& task,
                          const ConcatView<View>& destination, const Worker& worker) {
    const TileTransforms& transforms = plan.transforms;
    const TileBuffer columns = plan.column_layout.get_buffer(worker.scratch);
    const TileBuffer result = plan.result_layout.get_buffer(worker.scratch);
    for_each_block(task.tiles, kTilesPerWindowBlock, [&](Range tiles) {
      const TileBuffer points = result.get_subbuffer(tiles.begin - task.tiles.begin);
      for (int i = 0; i < transforms.window_extent.height; ++i) {
        transforms.inverse_transform_tiles(points.skip_points(i * transforms.window_extent.width),
                                           tiles.size(), task.channels.size(),
                                           columns.get_row_matrix(i));
      }
      WinogradBlock(transforms, grid, tiles)
          .write_tiles(columns, destination.select_channels(task.channels), worker.partial_sums);
    });
  }

  void compute_output(const ForwardArgs& args) override {
    const TileGrid grid(args.geometry.slice_count, args.geometry.output, conv_.dilation,
                        forward_plan_.transforms.tile_extent);
    const Offset padding = args.geometry.get_padding(conv_);
    const auto process_panel = [&](const Worker& worker, const PanelTask& task) {
      multiply_panel(forward_plan_, task, /*needs_result=*/true, /*needs_weight_gradient=*/false,
                     worker, args.memory);
      write_panel(forward_plan_, grid, task, args.output, worker);
    };
    run_rounds(forward_plan_, grid, args.inputs, {-padding.y, -padding.x}, args.memory,
               process_panel);
  }

  void run_backward_pass(const BackwardArgs& args) override {
    const TileGrid grid(args.geometry.slice_count, args.geometry.input, conv_.dilation,
                        backward_plan_.transforms.tile_extent);
    const Offset padding = args.geometry.get_padding(conv_);
    const int halo_width = conv_.get_span() - 1;
    const auto process_panel = [&](const Worker& worker, const PanelTask& task) {
      if (args.needs_weight_gradient) read_panel(grid, task, args.inputs, worker);
      multiply_panel(backward_plan_, task, args.needs_grad_input(), args.needs_weight_gradient,
                     worker, args.memory);
      if (args.needs_grad_input())
        write_panel(backward_plan_, grid, task, args.grad_inputs, worker);
    };
    run_rounds(backward_plan_, grid, args.grad_output,
               {padding.y - halo_width, padding.x - halo_width}, args.memory, process_panel);
  }

  WideWinogradPlan forward_plan_;
  WideWinogradPlan backward_plan_;
  int64_t weight_gradient_offset_ = 0;  // in the state buffer; one gradient per shard
};

}  // namespace

std::unique_ptr<CpuKernel> create_wide_winograd_convolution(const KernelSpec& spec,
                                                            int thread_count) {
  return std::make_unique<WideWinogradConvolution>(spec, thread_count);
}

}  // namespace denoise::kernels::cpu
