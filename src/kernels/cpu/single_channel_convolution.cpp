// Convolutions with one input or one output channel, as in the first and last layers of a network.
// Each overrides one pass of DirectConvolution to avoid im2col on the multi-channel tensor.

#include "kernels/cpu/direct_convolution.h"
#include "kernels/cpu/implementations.h"

namespace denoise::kernels::cpu {
namespace {

/// Computes the weight gradient from the im2col matrix of the input instead of that of dy.
class SingleInputChannelConvolution final : public DirectConvolution {
 public:
  SingleInputChannelConvolution(const KernelSpec& spec, int thread_count)
      : DirectConvolution(spec, thread_count) {
    if (spec.is_training) {
      reserve_scratch(forward_plan_.private_gradient_offset + forward_plan_.panel_layout.size());
    }
  }

 private:
  [[nodiscard]] const GemmPlan& get_weight_gradient_plan() const override { return forward_plan_; }

  void run_backward_pass(const BackwardArgs& args) override {
    if (args.needs_weight_gradient) accumulate_weight_gradient(args);
    if (!args.needs_grad_input()) return;
    BackwardArgs grad_input_args = args;
    grad_input_args.needs_weight_gradient = false;
    DirectConvolution::run_backward_pass(grad_input_args);
  }

  void accumulate_weight_gradient(const BackwardArgs& args) const {
    const PanelLayout& layout = forward_plan_.panel_layout;
    const TileGrid grid(args.geometry.slice_count, args.geometry.output);
    const auto process_block = [&](const Worker& worker, Range block, bool is_first_block) {
      const StridedMatrix z = gather_inputs(args.inputs, args.geometry, worker, block);
      const RowMatrix dy{worker.scratch + forward_plan_.result_offset, layout.column_count};
      grid.for_each_run(block, [&](Run run, int64_t offset) {
        read_rows(args.grad_output, run, dy.get_submatrix(offset));
      });
      Prefetcher prefetcher;
      grid.for_each_run(grid.get_next_block(block), [&](Run run, int64_t /*offset*/) {
        prefetcher.add_region(args.grad_output, run);
      });
      prefetcher.set_multiply_count(tap_count_ * block.size() * layout.column_count);
      run_gemm({.row_count = tap_count_,
                .depth = block.size(),
                .column_count = layout.column_count,
                .panel_width = layout.panel_width,
                .a = z.transpose(),
                .b = {dy.data, dy.row_stride, layout.panel_width},
                .c = layout.get_matrix(worker.scratch + forward_plan_.private_gradient_offset),
                .accumulate = !is_first_block},
               prefetcher);
    };
    const auto reduce_gradient = [&](int member_count) {
      for (int member_index = 0; member_index < member_count; ++member_index) {
        const Worker member_worker = get_worker(member_index, args.memory);
        add_scaled_array(member_worker.scratch + forward_plan_.private_gradient_offset, 1,
                         layout.size(), get_state(args.memory, weight_gradient_offset_));
      }
    };
    run_backward_rounds(grid.get_tile_range(), forward_plan_.block_size, args, process_block,
                        reduce_gradient);
  }
};

/// Computes the output by a GEMM with one column per tap followed by a scatter-add (col2im), so
/// that each input pixel is read once.
class SingleOutputChannelConvolution final : public DirectConvolution {
 public:
  SingleOutputChannelConvolution(const KernelSpec& spec, int thread_count)
      : DirectConvolution(spec, thread_count, 1, get_tap_weight_layout(spec),
                          get_backward_weight_layout(spec)) {
    reserve_scratch(get_patch_offset() + kMaxPatchExtent.get_pixel_count());
  }

 private:
  static constexpr Extent kMaxPatchExtent{64, 384};  // of a worker's output accumulator

  /// The forward plan has no private gradient, so this offset is the end of its scratch.
  [[nodiscard]] int64_t get_patch_offset() const { return forward_plan_.private_gradient_offset; }

  void compute_output(const ForwardArgs& args) override {
    const Extent extent = args.geometry.output;
    const Range batch_rows{0, int64_t{args.geometry.slice_count} * extent.height};
    for_each_worker(args.memory, [&](const Worker& worker) {
      const Range worker_rows = batch_rows.get_partition(worker.index, thread_count_);
      for (int slice_index = 0; slice_index < args.geometry.slice_count; ++slice_index) {
        const int64_t slice_start_row = int64_t{slice_index} * extent.height;
        const Range slice_rows = Range{0, extent.height}.intersect(
            {worker_rows.begin - slice_start_row, worker_rows.end - slice_start_row});
        for_each_block(slice_rows, kMaxPatchExtent.height, [&](Range rows) {
          for_each_block({0, extent.width}, kMaxPatchExtent.width, [&](Range columns) {
            compute_patch(args, worker, slice_index, rows, columns);
          });
        });
      }
    });
  }

  void compute_patch(const ForwardArgs& args, const Worker& worker, int slice_index, Range rows,
                     Range columns) const {
    const Offset padding = args.geometry.get_padding(conv_);
    const auto get_input_range = [&](Range output_range, int leading_padding, int input_length) {
      return Range{0, input_length}.intersect(
          {output_range.begin - leading_padding,
           output_range.end - leading_padding + conv_.get_span() - 1});
    };
    const Range input_rows = get_input_range(rows, padding.y, args.geometry.input.height);
    const Range input_columns = get_input_range(columns, padding.x, args.geometry.input.width);
    const RowMatrix patch{worker.scratch + get_patch_offset(), columns.size()};
    std::fill_n(patch.data, rows.size() * columns.size(), 0.0F);

    for (int64_t y = input_rows.begin; y < input_rows.end; ++y) {
      for_each_block(input_columns, forward_plan_.block_size, [&](Range block) {
        const Run run = create_row_run(slice_index, y, block);
        const RowMatrix z{worker.scratch + forward_plan_.im2col_offset, input_channel_count_};
        read_rows(args.inputs, run, z);
        Prefetcher prefetcher;
        prefetcher.add_region(args.inputs, run.translate(1, 0));
        const RowMatrix tap_products =
            run_forward_gemm({z.data, z.row_stride}, run.length, worker, args.memory, prefetcher);
        for (int tap_index = 0; tap_index < tap_count_; ++tap_index) {
          const int64_t output_row = y + padding.y - get_tap_offset(tap_index).y;
          if (!rows.contains(output_row)) continue;
          const int64_t first_output_column = block.begin + padding.x - get_tap_offset(tap_index).x;
          const Range output_columns =
              columns.intersect({first_output_column, first_output_column + run.length});
          float* sums = patch.get_submatrix(output_row - rows.begin).data;
          for (int64_t x = output_columns.begin; x < output_columns.end; ++x) {
            sums[x - columns.begin] +=
                *tap_products.get_submatrix(x - first_output_column, tap_index).data;
          }
        }
      });
    }
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      write_rows({patch.get_submatrix(y - rows.begin).data, 1},
                 create_row_run(slice_index, y, columns), args.output, worker.partial_sums);
      worker.flush_partial_sums();
    }
  }
};

}  // namespace

bool is_single_channel_convolution(const KernelSpec& spec) {
  return spec.get_input_channel_count() == 1 ||
         (spec.output.channel_count == 1 && spec.get_conv().stride == 1);
}

std::unique_ptr<CpuKernel> create_single_channel_convolution(const KernelSpec& spec,
                                                             int thread_count) {
  if (spec.get_input_channel_count() == 1) {
    return std::make_unique<SingleInputChannelConvolution>(spec, thread_count);
  }
  return std::make_unique<SingleOutputChannelConvolution>(spec, thread_count);
}

}  // namespace denoise::kernels::cpu
