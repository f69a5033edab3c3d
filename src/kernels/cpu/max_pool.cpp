// Max pooling over disjoint, unpadded windows. An input region therefore starts at a window.

#include "kernels/cpu/implementations.h"
#include "kernels/cpu/row_io.h"
#include "kernels/cpu/row_math.h"

namespace denoise::kernels::cpu {
namespace {

class MaxPoolKernel final : public CpuKernel {
 public:
  MaxPoolKernel(const KernelSpec& spec, int thread_count)
      : CpuKernel(spec, thread_count),
        side_(std::get<graph::ops::MaxPool>(spec.op).kernel_size),
        block_size_(get_l1_block_size(2 * int64_t{output_channel_count_})) {
    reserve_scratch(kBufferCount * block_size_ * output_channel_count_);
  }

 private:
  enum Buffer : uint8_t { kMaxima, kValues, kGradient, kBufferCount };

  [[nodiscard]] RowMatrix get_buffer(const Worker& worker, Buffer buffer) const {
    return {worker.scratch + buffer * block_size_ * output_channel_count_, output_channel_count_};
  }

  /// The pixels at one position of `windows`. Positions are in row-major order, so that the first
  /// of several equal maxima receives the gradient, as in PyTorch.
  [[nodiscard]] Run get_input_run(Run windows, int position) const {
    return windows.scale(side_).translate(position / side_, position % side_);
  }

  [[nodiscard]] RowMatrix compute_maxima(const InputTensors& inputs, Run windows,
                                         const Worker& worker) const {
    const RowMatrix maxima = get_buffer(worker, kMaxima);
    const RowMatrix values = get_buffer(worker, kValues);
    read_rows(inputs, get_input_run(windows, 0), maxima);
    for (int position = 1; position < side_ * side_; ++position) {
      read_rows(inputs, get_input_run(windows, position), values);
      update_maxima(values.data, windows.length * values.row_stride, maxima.data);
    }
    return maxima;
  }

  void compute_output(const ForwardArgs& args) override {
    parallel_for_runs({args.geometry.slice_count, args.geometry.output}, block_size_, args.memory,
                      [&](const Worker& worker, Run windows) {
                        write_rows(compute_maxima(args.inputs, windows, worker), windows,
                                   args.output, worker.partial_sums);
                      });
  }

  /// Includes the incomplete windows at the end of each axis, whose `dy` is read as zero.
  void compute_gradients(const BackwardArgs& args) override {
    const Extent input = args.geometry.input;
    const auto backpropagate_run = [&](const Worker& worker, Run windows) {
      const RowMatrix maxima = compute_maxima(args.inputs, windows, worker);
      const RowMatrix values = get_buffer(worker, kValues);
      const RowMatrix dy = get_buffer(worker, kGradient);
      read_rows(args.grad_output, windows, dy);
      for (int position = 0; position < side_ * side_; ++position) {
        const Run run = get_input_run(windows, position).clip_end(input);
        read_rows(args.inputs, run, values);
        route_gradient(maxima.data, run.length * values.row_stride, dy.data, values.data);
        write_rows(values, run, args.grad_inputs, worker.partial_sums);
      }
    };
    parallel_for_runs({args.geometry.slice_count, count_cells(input, side_)}, block_size_,
                      args.memory, backpropagate_run);
  }

  int side_;            // of a window
  int64_t block_size_;  // windows
};

}  // namespace

std::unique_ptr<CpuKernel> create_max_pool_kernel(const KernelSpec& spec, int thread_count) {
  return std::make_unique<MaxPoolKernel>(spec, thread_count);
}

}  // namespace denoise::kernels::cpu
