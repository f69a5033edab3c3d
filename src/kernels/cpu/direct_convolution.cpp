#include "kernels/cpu/direct_convolution.h"

#include <numeric>

#include "kernels/cpu/im2col.h"
#include "kernels/cpu/implementations.h"

namespace denoise::kernels::cpu {

DirectConvolution::DirectConvolution(const KernelSpec& spec, int thread_count)
    : DirectConvolution(spec, thread_count,
                        spec.get_conv().kernel_size * spec.get_conv().kernel_size,
                        get_forward_weight_layout(spec), get_backward_weight_layout(spec)) {}

DirectConvolution::DirectConvolution(const KernelSpec& spec, int thread_count,
                                     int forward_tap_count, const WeightLayout& forward_layout,
                                     const WeightLayout& backward_layout)
    : Convolution(spec, thread_count), tap_order_(tap_count_) {
  std::iota(tap_order_.begin(), tap_order_.end(), 0);
  std::ranges::stable_sort(tap_order_, {}, [&](int tap_index) { return get_tap_phase(tap_index); });
  forward_plan_ =
      plan_gemm({forward_tap_count * forward_layout.row_count, forward_layout.column_count},
                forward_layout, 0);
  if (!spec.is_training) return;
  thread_groups_ =
      ThreadGroups(thread_count_, 1, tap_count_ * output_channel_count_, input_channel_count_);
  backward_plan_ = plan_gemm(thread_groups_.get_panel_layout(), backward_layout,
                             thread_groups_.get_max_column_count());
  weight_gradient_offset_ = state_layout_.add_array(
      std::max(forward_plan_.panel_layout.size(), backward_plan_.panel_layout.size()));
}

DirectConvolution::GemmPlan DirectConvolution::plan_gemm(const PanelLayout& panel_layout,
                                                         const WeightLayout& weight_layout,
                                                         int64_t gradient_column_count) {
  const int64_t block_size = get_im2col_block_size(panel_layout.depth);
  BufferLayout scratch_layout;
  const GemmPlan plan{
      panel_layout,
      weight_layout,
      state_layout_.add_array(panel_layout.size()),
      block_size,
      scratch_layout.add_array(block_size * get_im2col_row_stride(panel_layout.depth)),
      scratch_layout.add_array(block_size * panel_layout.column_count),
      scratch_layout.add_array(panel_layout.depth * gradient_column_count)};
  reserve_scratch(scratch_layout.size());
  return plan;
}

/// Returns the coordinates, modulo the stride, of the padded input pixels that `tap_index` reads.
Offset DirectConvolution::get_tap_phase(int tap_index) const {
  const Offset tap_offset = get_tap_offset(tap_index);
  return {tap_offset.y % conv_.stride, tap_offset.x % conv_.stride};
}

/// Calls `visit(unpacked_offset, packed_offset, column_count)` in parallel for each panel row.
template <typename Visitor>
void DirectConvolution::for_each_weight_row(const GemmPlan& plan, KernelMemory memory,
                                            const Visitor& visit) const {
  const WeightLayout& layout = plan.weight_layout;
  parallel_for_panel_rows(
      plan.panel_layout, memory, [&](const Worker& /*worker*/, int64_t row, int64_t column) {
        visit(
            tap_order_[row / layout.row_count] + layout.get_offset(row % layout.row_count, column),
            plan.panel_layout.get_offset(row, column),
            std::min(plan.panel_layout.panel_width, layout.column_count - column));
      });
}

void DirectConvolution::pack_weights(const float* weight, KernelMemory memory) {
  const auto pack_matrix = [&](const GemmPlan& plan) {
    const bool has_gradient = spec_.is_training && &plan == &get_weight_gradient_plan();
    const int64_t panel_width = plan.panel_layout.panel_width;
    for_each_weight_row(
        plan, memory, [&](int64_t unpacked_offset, int64_t packed_offset, int64_t column_count) {
          float* packed_row = get_state(memory, plan.weights_offset + packed_offset);
          for (int64_t c = 0; c < panel_width; ++c) {
            packed_row[c] = c < column_count
                                ? weight[unpacked_offset + c * plan.weight_layout.column_stride]
                                : 0;
          }
          if (!has_gradient) return;
          std::fill_n(get_state(memory, weight_gradient_offset_ + packed_offset), panel_width,
                      0.0F);
        });
  };
  pack_matrix(forward_plan_);
  if (spec_.is_training) pack_matrix(backward_plan_);
}

void DirectConvolution::unpack_weight_gradient(float* weight_gradient, KernelMemory memory) {
  const GemmPlan& plan = get_weight_gradient_plan();
  for_each_weight_row(
      plan, memory, [&](int64_t unpacked_offset, int64_t packed_offset, int64_t column_count) {
        const float* packed_row = get_state(memory, weight_gradient_offset_ + packed_offset);
        for (int64_t c = 0; c < column_count; ++c) {
          weight_gradient[unpacked_offset + c * plan.weight_layout.column_stride] = packed_row[c];
        }
      });
}

/// Returns the input pixels that tap 0 reads for `output_run`.
Run DirectConvolution::get_input_run(Run output_run, const Geometry& geometry) const {
  const Offset padding = geometry.get_padding(conv_);
  return {output_run.slice_index, output_run.y * conv_.stride - padding.y,
          output_run.x * conv_.stride - padding.x, output_run.length, conv_.stride};
}

StridedMatrix DirectConvolution::gather_inputs(const InputTensors& inputs, const Geometry& geometry,
                                               const Worker& worker, Range block) const {
  const Im2colBuffer z{worker.scratch + forward_plan_.im2col_offset, tap_count_,
                       input_channel_count_, forward_plan_.block_size};
  TileGrid(geometry.slice_count, geometry.output).for_each_run(block, [&](Run run, int64_t offset) {
    const Run input_run = get_input_run(run, geometry);
    for (int i = 0; i < tap_count_; ++i) {
      const Offset tap_offset = get_sorted_tap_offset(i);
      read_rows(inputs, input_run.translate(tap_offset.y, tap_offset.x),
                z.get_submatrix(offset, i));
    }
  });
  return z.get_matrix();
}

RowMatrix DirectConvolution::run_forward_gemm(StridedMatrix matrix, int64_t row_count,
                                              const Worker& worker, KernelMemory memory,
                                              Prefetcher& prefetcher) const {
  const PanelLayout& layout = forward_plan_.panel_layout;
  const RowMatrix result{worker.scratch + forward_plan_.result_offset, layout.column_count};
  prefetcher.set_multiply_count(row_count * layout.depth * layout.column_count);
  run_gemm({.row_count = row_count,
            .depth = layout.depth,
            .column_count = layout.column_count,
            .panel_width = layout.panel_width,
            .a = matrix,
            .b = layout.get_matrix(get_state(memory, forward_plan_.weights_offset)),
            .c = {result.data, result.row_stride, layout.panel_width}},
           prefetcher);
  return result;
}

void DirectConvolution::compute_output(const ForwardArgs& args) {
  const TileGrid grid(args.geometry.slice_count, args.geometry.output);
  const int stride = conv_.stride;
  const auto process_block = [&](const Worker& worker, Range block) {
    const StridedMatrix z = gather_inputs(args.inputs, args.geometry, worker, block);
    Prefetcher prefetcher;
    grid.for_each_run(grid.get_next_block(block), [&](Run run, int64_t /*offset*/) {
      // Only the last `stride` rows of the receptive field have not been read before.
      const Run uncached_run =
          get_input_run(run, args.geometry).translate(conv_.get_span() - stride, 0);
      prefetcher.add_region(args.inputs,
                            {run.slice_index, uncached_run.y, uncached_run.x, run.length * stride},
                            stride);
      prefetcher.add_region(args.output, run);
    });
    const RowMatrix y = run_forward_gemm(z, block.size(), worker, args.memory, prefetcher);
    grid.for_each_run(block, [&](Run run, int64_t offset) {
      write_rows(y.get_submatrix(offset), run, args.output, worker.partial_sums);
    });
  };
  parallel_for_blocks(grid.get_tile_range(), forward_plan_.block_size, args.memory, process_block);
}

Phase DirectConvolution::get_phase(Offset origin, int slice_count, Extent extent,
                                   Offset padding) const {
  const int stride = conv_.stride;
  // The padding is negative for a tile that depends only on the trailing zeros.
  const Offset tap_phase{((origin.y + padding.y) % stride + stride) % stride,
                         ((origin.x + padding.x) % stride + stride) % stride};
  const auto taps = std::ranges::equal_range(
      tap_order_, tap_phase, {}, [&](int tap_index) { return get_tap_phase(tap_index); });
  return {stride,
          origin,
          padding,
          {taps.begin() - tap_order_.begin(), taps.end() - tap_order_.begin()},
          TileGrid(slice_count,
                   count_cells({extent.height - origin.y, extent.width - origin.x}, stride))};
}

/// Returns the rows of the taps of `phase` in the packed backward weights.
Range DirectConvolution::get_weight_rows(const Phase& phase) const {
  return {phase.taps.begin * output_channel_count_, phase.taps.end * output_channel_count_};
}

void DirectConvolution::run_backward_pass(const BackwardArgs& args) {
  const Geometry& geometry = args.geometry;
  for (int y = 0; y < std::min(conv_.stride, geometry.input.height); ++y) {
    for (int x = 0; x < std::min(conv_.stride, geometry.input.width); ++x) {
      run_backward_phase(args, get_phase({y, x}, geometry.slice_count, geometry.input,
                                         geometry.get_padding(conv_)));
    }
  }
}

void DirectConvolution::run_backward_phase(const BackwardArgs& args, const Phase& phase) const {
  run_backward_rounds(
      phase.grid.get_tile_range(), backward_plan_.block_size, args,
      [&](const Worker& worker, Range block, bool is_first_block) {
        run_backward_block(args, phase, worker, block, is_first_block);
      },
      [&](int member_count) {
        reduce_weight_gradient(get_weight_rows(phase), member_count, args.memory);
      });
}

void DirectConvolution::run_backward_block(const BackwardArgs& args, const Phase& phase,
                                           const Worker& worker, Range block,
                                           bool is_first_block) const {
  const PanelLayout& layout = backward_plan_.panel_layout;
  const Range columns = thread_groups_.get_columns(worker.index);
  const InputTensors inputs = args.inputs.select_channels(columns);
  const GradInputTensors grad_inputs = args.grad_inputs.select_channels(columns);
  const Im2colBuffer dy{worker.scratch + backward_plan_.im2col_offset, phase.taps.size(),
                        output_channel_count_, backward_plan_.block_size};
  // The input-gradient GEMM overwrites z with dz.
  const RowMatrix z{worker.scratch + backward_plan_.result_offset, columns.size()};
  const PanelMatrix z_panels{z.data, z.row_stride, layout.panel_width};
  const Range weight_rows = get_weight_rows(phase);
  const int64_t weight_row_count = weight_rows.size();

  phase.grid.for_each_run(block, [&](Run run, int64_t offset) {
    for (int64_t i = 0; i < dy.tap_count; ++i) {
      read_rows(args.grad_output,
                phase.to_source_run(run, get_sorted_tap_offset(phase.taps.begin + i)),
                dy.get_submatrix(offset, i));
    }
    if (args.needs_weight_gradient) {
      read_rows(inputs, phase.to_destination_run(run), z.get_submatrix(offset));
    }
  });
  Prefetcher prefetcher;
  phase.grid.for_each_run(phase.grid.get_next_block(block), [&](Run run, int64_t /*offset*/) {
    prefetcher.add_region(args.grad_output, phase.to_source_run(run, {}));
    prefetcher.add_region(inputs, phase.to_destination_run(run));
    prefetcher.add_region(grad_inputs, phase.to_destination_run(run));
  });
  prefetcher.set_multiply_count(args.get_gemm_count() * block.size() * weight_row_count *
                                columns.size());

  if (args.needs_weight_gradient) {
    float* private_gradient = worker.scratch + backward_plan_.private_gradient_offset +
                              layout.get_offset(weight_rows.begin, 0);
    run_gemm({weight_row_count, block.size(), columns.size(), layout.panel_width,
              dy.get_matrix().transpose(), z_panels, layout.get_matrix(private_gradient),
              /*accumulate=*/!is_first_block},
             prefetcher);
  }
  if (!args.needs_grad_input()) return;
  float* weights = get_state(args.memory, backward_plan_.weights_offset +
                                              layout.get_offset(weight_rows.begin, columns.begin));
  run_gemm({block.size(), weight_row_count, columns.size(), layout.panel_width, dy.get_matrix(),
            layout.get_matrix(weights), z_panels},
           prefetcher);
  phase.grid.for_each_run(block, [&](Run run, int64_t offset) {
    write_rows(z.get_submatrix(offset), phase.to_destination_run(run), grad_inputs,
               worker.partial_sums);
  });
}

/// Adds `weight_rows` of the private gradients of each group's first `member_count` members to the
/// packed weight gradient.
void DirectConvolution::reduce_weight_gradient(Range weight_rows, int member_count,
                                               KernelMemory memory) const {
  const PanelLayout& layout = backward_plan_.panel_layout;
  for_each_worker(memory, [&](const Worker& worker) {
    const Range rows = weight_rows.get_partition(worker.index, thread_count_);
    for (int64_t column = 0; column < layout.column_count; column += layout.panel_width) {
      const auto location = thread_groups_.locate_element(rows.begin, column);
      for (int member_index = 0; member_index < member_count; ++member_index) {
        const Worker member_worker = get_worker(location.first_worker_index + member_index, memory);
        add_scaled_array(
            member_worker.scratch + backward_plan_.private_gradient_offset + location.offset, 1,
            rows.size() * layout.panel_width,
            get_state(memory, weight_gradient_offset_ + layout.get_offset(rows.begin, column)));
      }
    }
  });
}

std::unique_ptr<CpuKernel> create_direct_convolution(const KernelSpec& spec, int thread_count) {
  return std::make_unique<DirectConvolution>(spec, thread_count);
}

}  // namespace denoise::kernels::cpu
