// A transposed convolution is the adjoint of a convolution, so the two passes of DirectConvolution
// exchange their pixel mappings: the forward pass is polyphase, and the backward pass is strided.

#include "kernels/cpu/direct_convolution.h"
#include "kernels/cpu/im2col.h"
#include "kernels/cpu/implementations.h"

namespace denoise::kernels::cpu {
namespace {

KernelSpec replace_op_with_filter(KernelSpec spec) {
  const graph::ops::Conv filter = std::get<graph::ops::ConvTranspose>(spec.op).filter;
  spec.op = filter;
  return spec;
}

class TransposedConvolution final : public DirectConvolution {
 public:
  /// `layout` is the view [input channel, output channel] of each filter's first tap.
  TransposedConvolution(const KernelSpec& spec, int thread_count, int tap_count,
                        const WeightLayout& layout)
      : DirectConvolution(spec, thread_count, tap_count, layout, layout.transpose()) {
    // No phase has more taps than the one that contains tap 0.
    const int64_t max_depth = get_phase({}, 1, {1, 1}, {}).taps.size() * input_channel_count_;
    block_size_ = get_im2col_block_size(max_depth);
    BufferLayout scratch_layout;
    scratch_layout.add_array(block_size_ * get_im2col_row_stride(max_depth));
    result_offset_ =
        scratch_layout.add_array(block_size_ * forward_plan_.panel_layout.column_count);
    reserve_scratch(scratch_layout.size());
  }

 private:
  /// The pixels that are cropped above and to the left of the output region.
  [[nodiscard]] Offset get_cropping(const Geometry& geometry) const {
    return {conv_.padding + geometry.output_origin.y - geometry.input_origin.y * conv_.stride,
            conv_.padding + geometry.output_origin.x - geometry.input_origin.x * conv_.stride};
  }

  /// All phases of a block use the grid of the first, so that they read the same cached inputs.
  void compute_output(const ForwardArgs& args) override {
    const Geometry& geometry = args.geometry;
    const auto get_output_phase = [&](Offset origin) {
      return get_phase(origin, geometry.slice_count, geometry.output, get_cropping(geometry));
    };
    const TileGrid grid = get_output_phase({}).grid;
    const auto process_block = [&](const Worker& worker, Range block) {
      for (int y = 0; y < std::min(conv_.stride, geometry.output.height); ++y) {
        for (int x = 0; x < std::min(conv_.stride, geometry.output.width); ++x) {
          compute_phase_block(args, get_output_phase({y, x}), grid, worker, block);
        }
      }
    };
    parallel_for_blocks(grid.get_tile_range(), block_size_, args.memory, process_block);
  }

  void compute_phase_block(const ForwardArgs& args, const Phase& phase, const TileGrid& grid,
                           const Worker& worker, Range block) const {
    const PanelLayout& layout = forward_plan_.panel_layout;
    const Im2colBuffer z{worker.scratch, phase.taps.size(), input_channel_count_, block_size_};
    const int64_t depth = z.tap_count * z.channel_count;
    const RowMatrix y{worker.scratch + result_offset_, layout.column_count};
    Prefetcher prefetcher;
    grid.for_each_run(block, [&](Run run, int64_t offset) {
      for (int64_t i = 0; i < phase.taps.size(); ++i) {
        read_rows(args.inputs,
                  phase.to_source_run(run, get_sorted_tap_offset(phase.taps.begin + i)),
                  z.get_submatrix(offset, i));
      }
      prefetcher.add_region(args.output, phase.to_destination_run(run));
    });
    prefetcher.set_multiply_count(block.size() * depth * layout.column_count);
    const int64_t weights_offset = forward_plan_.weights_offset +
                                   layout.get_offset(phase.taps.begin * input_channel_count_, 0);
    run_gemm({.row_count = block.size(),
              .depth = depth,
              .column_count = layout.column_count,
              .panel_width = layout.panel_width,
              .a = z.get_matrix(),
              .b = layout.get_matrix(get_state(args.memory, weights_offset)),
              .c = {y.data, y.row_stride, layout.panel_width}},
             prefetcher);
    grid.for_each_run(block, [&](Run run, int64_t offset) {
      write_rows(y.get_submatrix(offset),
                 phase.to_destination_run(run).clip_end(args.geometry.output), args.output,
                 worker.partial_sums);
    });
  }

  void run_backward_pass(const BackwardArgs& args) override {
    run_backward_phase(args, {.stride = conv_.stride,
                              .origin = {},
                              .padding = get_cropping(args.geometry),
                              .taps = {0, tap_count_},
                              .grid = TileGrid(args.geometry.slice_count, args.geometry.input),
                              .is_source_strided = true});
  }

  int64_t block_size_;     // pixels of one phase
  int64_t result_offset_;  // in Worker::scratch, after the im2col matrix
};

}  // namespace

std::unique_ptr<CpuKernel> create_transposed_convolution(const KernelSpec& spec, int thread_count) {
  const KernelSpec filter_spec = replace_op_with_filter(spec);
  const int tap_count = filter_spec.get_conv().kernel_size * filter_spec.get_conv().kernel_size;
  const int64_t channel_count = spec.output.channel_count;
  const WeightLayout layout{spec.get_input_channel_count(), channel_count,
                            channel_count * tap_count, tap_count};
  return std::make_unique<TransposedConvolution>(filter_spec, thread_count, tap_count, layout);
}

}  // namespace denoise::kernels::cpu
