// Constant, reflect, replicate and circular padding.

#include <optional>

#include "kernels/cpu/implementations.h"
#include "kernels/cpu/row_io.h"

namespace denoise::kernels::cpu {
namespace {

using graph::ops::PaddingMode;

/// Maps between the indices of the input and output regions on one axis.
class PaddedAxis {
 public:
  PaddedAxis(const graph::ops::Pad& pad, const Geometry& geometry, bool is_vertical)
      : mode_(pad.mode),
        full_length_(is_vertical ? geometry.full_input.height : geometry.full_input.width),
        input_origin_(is_vertical ? geometry.input_origin.y : geometry.input_origin.x),
        output_origin_((is_vertical ? geometry.output_origin.y : geometry.output_origin.x) -
                       pad.get_leading_margin(is_vertical)) {}

  /// The input index minus the output index, outside the margins.
  [[nodiscard]] int get_shift() const { return output_origin_ - input_origin_; }

  /// The input index that an output pixel copies, or nothing if it has the constant value.
  [[nodiscard]] std::optional<int> find_source(int output_index) const {
    int index = output_index + output_origin_;
    if (index < 0 || index >= full_length_) {
      const int nearest_index = std::clamp(index, 0, full_length_ - 1);
      if (mode_ == PaddingMode::kConstant) return std::nullopt;
      if (mode_ == PaddingMode::kReflect) index = 2 * nearest_index - index;
      if (mode_ == PaddingMode::kReplicate) index = nearest_index;
      if (mode_ == PaddingMode::kCircular) index = (index + full_length_) % full_length_;
    }
    return index - input_origin_;
  }

  /// Calls `visit(output_index)` for the indices of `outputs` that are in a margin.
  template <typename Visitor>
  void for_each_margin_index(Range outputs, const Visitor& visit) const {
    for (const Range margin : {Range{outputs.begin, -output_origin_},
                               Range{full_length_ - output_origin_, outputs.end}}) {
      const Range indices = outputs.intersect(margin);
      for (int64_t index = indices.begin; index < indices.end; ++index)
        visit(static_cast<int>(index));
    }
  }

 private:
  PaddingMode mode_;
  int full_length_;    // of the input
  int input_origin_;   // in the full input
  int output_origin_;  // likewise
};

class PadKernel final : public CpuKernel {
 public:
  PadKernel(const KernelSpec& spec, int thread_count)
      : CpuKernel(spec, thread_count),
        pad_(std::get<graph::ops::Pad>(spec.op)),
        block_size_(get_l1_block_size(output_channel_count_)) {
    reserve_scratch(2 * block_size_ * output_channel_count_);
  }

 private:
  void compute_output(const ForwardArgs& args) override {
    const PaddedAxis y_axis(pad_, args.geometry, true);
    const PaddedAxis x_axis(pad_, args.geometry, false);
    const auto value = static_cast<float>(pad_.value);
    const auto pad_run = [&](const Worker& worker, Run run) {
      const RowMatrix y{worker.scratch, output_channel_count_};
      if (const std::optional<int> row = y_axis.find_source(run.y)) {
        read_rows(args.inputs, {run.slice_index, *row, run.x + x_axis.get_shift(), run.length}, y);
        x_axis.for_each_margin_index({run.x, run.x + run.length}, [&](int x) {
          const RowMatrix pixel = y.get_submatrix(x - run.x);
          if (const std::optional<int> column = x_axis.find_source(x)) {
            read_rows(args.inputs, {run.slice_index, *row, *column, 1}, pixel);
          } else {
            std::fill_n(pixel.data, output_channel_count_, value);
          }
        });
      } else {
        std::fill_n(y.data, run.length * output_channel_count_, value);
      }
      write_rows(y, run, args.output, worker.partial_sums);
    };
    parallel_for_runs({args.geometry.slice_count, args.geometry.output}, block_size_, args.memory,
                      pad_run);
  }

  /// Each input pixel gathers the gradients of its copies, so that workers write disjoint pixels.
  void compute_gradients(const BackwardArgs& args) override {
    const PaddedAxis y_axis(pad_, args.geometry, true);
    const PaddedAxis x_axis(pad_, args.geometry, false);
    const Extent output = args.geometry.output;
    const auto backpropagate_run = [&](const Worker& worker, Run run) {
      const RowMatrix dz{worker.scratch, output_channel_count_};
      const auto add_gradient = [&](Run source, int offset) {
        const RowMatrix dy = dz.get_submatrix(block_size_);
        read_rows(args.grad_output, source, dy);
        add_scaled_array(dy.data, 1, source.length * dy.row_stride, dz.get_submatrix(offset).data);
      };
      const auto get_interior_run = [&](int y) {
        return Run{run.slice_index, y, run.x - x_axis.get_shift(), run.length};
      };
      const auto add_margin_columns = [&](int y) {
        x_axis.for_each_margin_index({0, output.width}, [&](int x) {
          const int offset = x_axis.find_source(x).value_or(-1) - run.x;
          if (offset < 0 || offset >= run.length) return;
          add_gradient({run.slice_index, y, x, 1}, offset);
        });
      };
      read_rows(args.grad_output, get_interior_run(run.y - y_axis.get_shift()), dz);
      add_margin_columns(run.y - y_axis.get_shift());
      y_axis.for_each_margin_index({0, output.height}, [&](int y) {
        if (y_axis.find_source(y) != run.y) return;
        add_gradient(get_interior_run(y), 0);
        add_margin_columns(y);
      });
      write_rows(dz, run, args.grad_inputs, worker.partial_sums);
    };
    parallel_for_runs({args.geometry.slice_count, args.geometry.input}, block_size_, args.memory,
                      backpropagate_run);
  }

  graph::ops::Pad pad_;
  int64_t block_size_;  // pixels
};

}  // namespace

std::unique_ptr<CpuKernel> create_pad_kernel(const KernelSpec& spec, int thread_count) {
  return std::make_unique<PadKernel>(spec, thread_count);
}

}  // namespace denoise::kernels::cpu
