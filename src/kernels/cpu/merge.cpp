// Elementwise sum or channel concatenation of the inputs.

#include "kernels/cpu/implementations.h"
#include "kernels/cpu/row_io.h"

namespace denoise::kernels::cpu {
namespace {

class MergeKernel final : public CpuKernel {
 public:
  MergeKernel(const KernelSpec& spec, MergeMode mode, int thread_count)
      : CpuKernel(spec, thread_count),
        is_sum_(mode == MergeMode::kSum),
        block_size_(get_l1_block_size(output_channel_count_)) {
    reserve_scratch(block_size_ * output_channel_count_);
  }

 private:
  void compute_output(const ForwardArgs& args) override {
    const Geometry& geometry = args.geometry;
    const auto merge_run = [&](const Worker& worker, Run run) {
      const OutputView& output = args.output.views.front();
      // Without sums, storing applies no operation, so the result is computed in place.
      const RowMatrix y{output.needs_sums
                            ? worker.scratch
                            : output.y + output.layout.get_offset(run.slice_index, run.y, run.x),
                        output_channel_count_};
      const Run input_run = run.translate(geometry.output_origin.y - geometry.input_origin.y,
                                          geometry.output_origin.x - geometry.input_origin.x);
      // Reads all inputs of a concatenation, or the first input of a sum.
      read_rows(args.inputs.select_channels({0, output_channel_count_}), input_run, y);
      for (const InputView& view : args.inputs.views.subspan(is_sum_ ? 1 : spec_.inputs.size())) {
        add_scaled_rows(args.inputs.select_channels(view.layout.concat_channels), input_run, 1, y);
      }
      if (output.needs_sums) write_rows(y, run, args.output, worker.partial_sums);
    };
    parallel_for_runs({geometry.slice_count, geometry.output}, block_size_, args.memory, merge_run);
  }

  void compute_gradients(const BackwardArgs& args) override {
    const Geometry& geometry = args.geometry;
    const auto backpropagate_run = [&](const Worker& worker, Run run) {
      const RowMatrix dy{worker.scratch, output_channel_count_};
      read_rows(args.grad_output, run, dy);
      for (const GradInputView& view : args.grad_inputs.views) {
        const Range channels = view.layout.concat_channels;
        write_rows(dy.get_submatrix(0, is_sum_ ? 0 : channels.begin), run,
                   args.grad_inputs.select_channels(channels), worker.partial_sums);
      }
    };
    parallel_for_runs({geometry.slice_count, geometry.output}, block_size_, args.memory,
                      backpropagate_run);
  }

  bool is_sum_;
  int64_t block_size_;  // pixels
};

}  // namespace

std::unique_ptr<CpuKernel> create_merge_kernel(const KernelSpec& spec, MergeMode mode,
                                               int thread_count) {
  return std::make_unique<MergeKernel>(spec, mode, thread_count);
}

}  // namespace denoise::kernels::cpu
