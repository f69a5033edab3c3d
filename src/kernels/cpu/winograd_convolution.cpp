// Winograd convolution. For each cache-resident block of tiles, a worker applies the vertical
// data transform. For each vertical point, it then applies the horizontal data transform, one GEMM
// per horizontal point, and the horizontal output transform. The vertical output transform stores
// the tiles. The input gradient is the convolution of dy with the flipped filters, and the weight
// gradient reuses the transformed dy.

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/implementations.h"
#include "kernels/cpu/winograd_block.h"

namespace denoise::kernels::cpu {
namespace {

// Smaller blocks do not amortize loading the weights; larger blocks exceed the L2 cache.
constexpr int64_t kTilesPerBlock = 4 * kMicroKernelRowCount;

// Up to this channel count, the backward pass has cache capacity for larger blocks, which amortize
// the update of the private weight gradient. They would raise the rounding error of 5 x 5 kernels.
constexpr int kMaxNarrowChannelCount = 48;

/// The transforms and the transformed weights of the forward or the backward pass.
struct WinogradPlan {
  WinogradPlan() = default;
  WinogradPlan(const TileTransforms& tile_transforms, const PanelLayout& weight_panels,
               const FilterPacker& filter_packer, BufferLayout& state_layout)
      : transforms(tile_transforms),
        panel_layout(weight_panels),
        packer(filter_packer),
        filter_layout(state_layout, transforms.get_point_count(), 1, panel_layout.size()) {}

  TileTransforms transforms{};
  PanelLayout panel_layout;
  FilterPacker packer;
  TileBufferLayout filter_layout;  // in the state buffer
};

class WinogradConvolution final : public Convolution {
 public:
  WinogradConvolution(const KernelSpec& spec, int thread_count) : Convolution(spec, thread_count) {
    // Full-vector access to an input at an unaligned channel offset overruns by up to one vector.
    int row_padding = 0;
    for (size_t i = 0; i + 1 < spec.inputs.size(); ++i) {
      if (spec.inputs[i].channel_count % lane_count_ != 0) row_padding = lane_count_;
    }
    plan_forward_pass(row_padding);
    if (spec.is_training) plan_backward_pass(row_padding);
  }

 private:
  void plan_forward_pass(int row_padding) {
    // Training uses the more accurate small tiles: forward rounding errors change ReLU masks, which
    // perturbs the gradient far more than the rounding error itself. The error of a 3 x 3 kernel is
    // small enough at these channel counts.
    const bool use_large_tiles = !spec_.is_training || conv_.kernel_size == 3;
    const PanelLayout layout(input_channel_count_, output_channel_count_);
    forward_plan_ = {get_tile_transforms(conv_.kernel_size, use_large_tiles), layout,
                     get_forward_filter_packer(spec_, layout), state_layout_};
    const Extent window = forward_plan_.transforms.window_extent;
    input_row_stride_ = round_up(input_channel_count_, lane_count_) + row_padding;
    const int64_t row_size = std::max(input_row_stride_, layout.column_count);
    BufferLayout scratch_layout;
    y_column_layout_ = {scratch_layout, window.height, kTilesPerBlock * window.width, row_size};
    y_layout_ = {scratch_layout, window.width + 1, kTilesPerBlock, row_size};
    y_column_layout_.row_stride = y_layout_.row_stride = layout.column_count;
    reserve_scratch(scratch_layout.size());
  }

  void plan_backward_pass(int row_padding) {
    const TileTransforms transforms = get_tile_transforms(conv_.kernel_size, true);
    if (conv_.kernel_size == 3 &&
        std::max(input_channel_count_, output_channel_count_) <= kMaxNarrowChannelCount) {
      backward_block_size_ = WinogradBlock::kMaxTileCount;
    }
    const int point_count = transforms.get_point_count();
    thread_groups_ =
        ThreadGroups(thread_count_, point_count, output_channel_count_, input_channel_count_);
    const PanelLayout& layout = thread_groups_.get_panel_layout();
    backward_plan_ = {transforms, layout, get_backward_filter_packer(spec_, layout), state_layout_};
    weight_gradient_offset_ = state_layout_.add_array(tap_count_ * layout.size());
    const int64_t column_count = thread_groups_.get_max_column_count();
    BufferLayout scratch_layout;
    const Extent window = transforms.window_extent;
    const int64_t dy_row_size = round_up(output_channel_count_, lane_count_);
    dy_column_layout_ = {scratch_layout, window.height, backward_block_size_ * window.width,
                         dy_row_size};
    dy_layout_ = {scratch_layout, window.width, backward_block_size_, dy_row_size};
    z_column_layout_ = {scratch_layout, window.height,
                        backward_block_size_ * transforms.tile_extent.width,
                        column_count + row_padding};
    z_layout_ = {scratch_layout, window.width, backward_block_size_, column_count};
    private_gradient_layout_ = {scratch_layout, point_count, output_channel_count_, column_count};
    reserve_scratch(scratch_layout.size());
  }

  void pack_weights(const float* weight, KernelMemory memory) override {
    pack_filters(forward_plan_, weight, memory);
    if (spec_.is_training) pack_filters(backward_plan_, weight, memory);
  }

  void pack_filters(const WinogradPlan& plan, const float* weight, KernelMemory memory) const {
    const int64_t width = plan.panel_layout.panel_width;
    const bool is_backward = &plan == &backward_plan_;
    const auto pack_row = [&](const Worker& worker, int64_t row, int64_t column) {
      float* taps = worker.scratch;  // [tap_count_, width]
      plan.packer.pack_row(weight, row, column, taps);
      const TileBuffer filters = plan.filter_layout.get_buffer(get_state(memory, 0));
      plan.transforms.transform_filters(
          taps, width, filters.get_subbuffer(0, plan.panel_layout.get_offset(row, column)));
      if (is_backward) std::fill_n(get_gradient_row(row, column, memory), tap_count_ * width, 0.0F);
    };
    parallel_for_panel_rows(plan.panel_layout, memory, pack_row);
  }

  /// Returns the gradient [tap_count_, panel_width] of the flipped filters of one panel row.
  [[nodiscard]] float* get_gradient_row(int64_t row, int64_t column, KernelMemory memory) const {
    return get_state(memory, weight_gradient_offset_ +
                                 tap_count_ * backward_plan_.panel_layout.get_offset(row, column));
  }

  void unpack_weight_gradient(float* weight_gradient, KernelMemory memory) override {
    const auto unpack_row = [&](const Worker& /*worker*/, int64_t row, int64_t column) {
      backward_plan_.packer.unpack_row(get_gradient_row(row, column, memory), row, column,
                                       weight_gradient);
    };
    parallel_for_panel_rows(backward_plan_.panel_layout, memory, unpack_row);
  }

  void compute_output(const ForwardArgs& args) override {
    const TileGrid grid(args.geometry.slice_count, args.geometry.output, conv_.dilation,
                        forward_plan_.transforms.tile_extent);
    parallel_for_blocks(
        grid.get_tile_range(), kTilesPerBlock, args.memory,
        [&](const Worker& worker, Range block) { run_forward_block(args, grid, worker, block); });
  }

  void run_forward_block(const ForwardArgs& args, const TileGrid& grid, const Worker& worker,
                         Range tiles) const {
    const TileTransforms& transforms = forward_plan_.transforms;
    const PanelLayout& layout = forward_plan_.panel_layout;
    const Offset padding = args.geometry.get_padding(conv_);
    const int halo_width = conv_.get_span() - 1;
    const TileBuffer filters = forward_plan_.filter_layout.get_buffer(get_state(args.memory, 0));
    const TileBuffer y_columns = y_column_layout_.get_buffer(worker.scratch);
    const TileBuffer z_columns{y_columns.data, input_row_stride_, y_columns.point_stride};
    // z is offset by one matrix, so the output of point j overwrites the input of point j - 1.
    const TileBuffer y = y_layout_.get_buffer(worker.scratch);
    const TileBuffer z{y.get_matrix(1), input_row_stride_, y.point_stride};
    const WinogradBlock block(transforms, grid, tiles);

    Prefetcher prefetcher;
    WinogradBlock(transforms, grid, grid.get_next_block(tiles))
        .enqueue_prefetch(args.inputs, {halo_width - padding.y, halo_width - padding.x},
                          prefetcher);
    block.enqueue_prefetch(args.output, {}, prefetcher);
    prefetcher.set_multiply_count(transforms.get_point_count() * block.size() *
                                  input_channel_count_ * layout.column_count);
    block.read_windows(args.inputs, {-padding.y, -padding.x}, z_columns);
    for (int i = 0, p = 0; i < transforms.window_extent.height; ++i) {
      block.transform_windows(z_columns.get_row_matrix(i), input_channel_count_, z);
      for (int j = 0; j < transforms.window_extent.width; ++j, ++p) {
        run_gemm({.row_count = block.size(),
                  .depth = input_channel_count_,
                  .column_count = layout.column_count,
                  .panel_width = layout.panel_width,
                  .a = {z.get_matrix(j), z.row_stride},
                  .b = layout.get_matrix(filters.get_matrix(p)),
                  .c = {y.get_matrix(j), y.row_stride, layout.panel_width},
                  .next_operand = {filters.get_matrix(p + 1), layout.size()}},
                 prefetcher);
      }
      transforms.inverse_transform_tiles(y, block.size(), output_channel_count_,
                                         y_columns.get_row_matrix(i));
    }
    block.write_tiles(y_columns, args.output, worker.partial_sums);
  }

  void run_backward_pass(const BackwardArgs& args) override {
    const TileGrid grid(args.geometry.slice_count, args.geometry.input, conv_.dilation,
                        backward_plan_.transforms.tile_extent);
    run_backward_rounds(
        grid.get_tile_range(), backward_block_size_, args,
        [&](const Worker& worker, Range block, bool is_first_block) {
          run_backward_block(args, grid, worker, block, is_first_block);
        },
        [&](int member_count) { reduce_weight_gradient(member_count, args.memory); });
  }

  void run_backward_block(const BackwardArgs& args, const TileGrid& grid, const Worker& worker,
                          Range tiles, bool is_first_block) const {
    const TileTransforms& transforms = backward_plan_.transforms;
    const PanelLayout& layout = backward_plan_.panel_layout;
    const Range columns = thread_groups_.get_columns(worker.index);
    const InputTensors inputs = args.inputs.select_channels(columns);
    const GradInputTensors grad_inputs = args.grad_inputs.select_channels(columns);
    const Offset padding = args.geometry.get_padding(conv_);
    const int halo_width = conv_.get_span() - 1;
    const TileBuffer filters = backward_plan_.filter_layout.get_buffer(
        get_state(args.memory, layout.get_offset(0, columns.begin)));
    const TileBuffer dy_columns = dy_column_layout_.get_buffer(worker.scratch);
    const TileBuffer dy = dy_layout_.get_buffer(worker.scratch);
    // Both are overwritten with dz, one point at a time.
    const TileBuffer z_columns = z_column_layout_.get_buffer(worker.scratch);
    const TileBuffer z = z_layout_.get_buffer(worker.scratch);
    const TileBuffer private_gradient = private_gradient_layout_.get_buffer(worker.scratch);
    const WinogradBlock block(transforms, grid, tiles);
    const WinogradBlock next_block(transforms, grid, grid.get_next_block(tiles));

    Prefetcher prefetcher;
    next_block.enqueue_prefetch(args.grad_output, padding, prefetcher);
    next_block.enqueue_prefetch(inputs, {}, prefetcher);
    block.enqueue_prefetch(grad_inputs, {}, prefetcher);
    const int64_t filter_count = output_channel_count_ * columns.size();
    prefetcher.set_multiply_count(args.get_gemm_count() * transforms.get_point_count() *
                                  block.size() * filter_count);
    block.read_windows(args.grad_output, {padding.y - halo_width, padding.x - halo_width},
                       dy_columns);
    if (args.needs_weight_gradient) block.read_tiles(inputs, z_columns);
    for (int i = 0, p = 0; i < transforms.window_extent.height; ++i) {
      block.transform_windows(dy_columns.get_row_matrix(i), output_channel_count_, dy);
      if (args.needs_weight_gradient) {
        transforms.transform_tiles(z_columns.get_row_matrix(i), block.size(), columns.size(), z);
      }
      for (int j = 0; j < transforms.window_extent.width; ++j, ++p) {
        const StridedMatrix dy_matrix{dy.get_matrix(j), dy.row_stride};
        const PanelMatrix z_panels{z.get_matrix(j), z.row_stride, layout.panel_width};
        if (args.needs_weight_gradient) {
          run_gemm({.row_count = output_channel_count_,
                    .depth = block.size(),
                    .column_count = columns.size(),
                    .panel_width = layout.panel_width,
                    .a = dy_matrix.transpose(),
                    .b = z_panels,
                    .c = layout.get_matrix(private_gradient.get_matrix(p)),
                    .accumulate = !is_first_block,
                    .next_operand = {private_gradient.get_matrix(p + 1), filter_count}},
                   prefetcher);
        }
        if (!args.needs_grad_input()) continue;
        run_gemm({.row_count = block.size(),
                  .depth = output_channel_count_,
                  .column_count = columns.size(),
                  .panel_width = layout.panel_width,
                  .a = dy_matrix,
                  .b = layout.get_matrix(filters.get_matrix(p)),
                  .c = z_panels,
                  .next_operand = {filters.get_matrix(p + 1), filter_count}},
                 prefetcher);
      }
      if (args.needs_grad_input()) {
        transforms.inverse_transform_tiles(z, block.size(), columns.size(),
                                           z_columns.get_row_matrix(i));
      }
    }
    block.write_tiles(z_columns, grad_inputs, worker.partial_sums);
  }

  /// Accumulates the private gradients of each group's first `member_count` members.
  void reduce_weight_gradient(int member_count, KernelMemory memory) const {
    const PanelLayout& layout = backward_plan_.panel_layout;
    const auto reduce_row = [&](const Worker& /*worker*/, int64_t row, int64_t column) {
      const auto location = thread_groups_.locate_element(row, column);
      for (int member_index = 0; member_index < member_count; ++member_index) {
        const TileBuffer private_gradient = private_gradient_layout_.get_buffer(
            get_worker(location.first_worker_index + member_index, memory).scratch);
        backward_plan_.transforms.accumulate_filter_gradients(
            private_gradient.get_subbuffer(0, location.offset), layout.panel_width,
            get_gradient_row(row, column, memory));
      }
    };
    parallel_for_panel_rows(layout, memory, reduce_row);
  }

  WinogradPlan forward_plan_;
  TileBufferLayout y_column_layout_, y_layout_;
  int64_t input_row_stride_ = 0;  // floats

  WinogradPlan backward_plan_;
  int64_t backward_block_size_ = kTilesPerBlock;  // tiles
  TileBufferLayout dy_column_layout_, dy_layout_, z_column_layout_, z_layout_,
      private_gradient_layout_;
  int64_t weight_gradient_offset_ = 0;  // in the state buffer
};

}  // namespace

bool supports_winograd(const KernelSpec& spec) {
  const graph::ops::Conv conv = spec.get_conv();
  return conv.stride == 1 && (conv.kernel_size == 3 || conv.kernel_size == 5);
}

std::unique_ptr<CpuKernel> create_winograd_convolution(const KernelSpec& spec, int thread_count) {
  // Beyond this count, the transformed weights are too large to reload for each block of tiles.
  constexpr int64_t kMaxFilterCount = 160 * 160;
  if (int64_t{spec.get_input_channel_count()} * spec.output.channel_count > kMaxFilterCount) {
    return create_wide_winograd_convolution(spec, thread_count);
  }
  return std::make_unique<WinogradConvolution>(spec, thread_count);
}

}  // namespace denoise::kernels::cpu
