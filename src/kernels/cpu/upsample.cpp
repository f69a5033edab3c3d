// Bilinear upsampling that aligns the corners of the full tensors (align_corners=True in PyTorch).

#include <array>

#include "kernels/cpu/implementations.h"
#include "kernels/cpu/interpolation.h"

namespace denoise::kernels::cpu {
namespace {

/// Maps between output and input indices on one axis. Integer arithmetic makes the result for a
/// tile bit-identical to that for the full tensor.
class AxisMapping {
 public:
  AxisMapping(int full_input_length, int full_output_length, int input_origin, int output_origin)
      : input_interval_count_(full_input_length - 1),
        output_interval_count_(full_output_length - 1),
        input_origin_(input_origin),
        output_origin_(output_origin) {}

  [[nodiscard]] SamplePosition locate_sample(int64_t output_index) const {
    if (output_interval_count_ == 0) return {0, 0};
    const int64_t numerator = (output_index + output_origin_) * input_interval_count_;
    return {static_cast<int>(numerator / output_interval_count_) - input_origin_,
            static_cast<float>(numerator % output_interval_count_) /
                static_cast<float>(output_interval_count_)};
  }

  /// Fills and returns `positions` for consecutive outputs, relative to `first_input_index`.
  [[nodiscard]] std::span<const SamplePosition> locate_samples(
      int first_output_index, int first_input_index, std::span<SamplePosition> positions) const {
    for (int i = 0; i < std::ssize(positions); ++i) {
      positions[i] = locate_sample(first_output_index + i);
      positions[i].first_index -= first_input_index;
    }
    return positions;
  }

  /// Returns the output indices that depend on `input_range`. They may be outside the tile.
  [[nodiscard]] Range find_dependent_outputs(Range input_range) const {
    Range outputs{0, output_interval_count_ + 1};
    if (input_interval_count_ != 0) {
      const int64_t begin = input_range.begin + input_origin_;
      const int64_t end = input_range.end + input_origin_;
      outputs = outputs.intersect(
          {begin == 0 ? 0 : (begin - 1) * output_interval_count_ / input_interval_count_ + 1,
           ceil_div(end * output_interval_count_, input_interval_count_)});
    }
    return {outputs.begin - output_origin_, outputs.end - output_origin_};
  }

 private:
  int64_t input_interval_count_;
  int64_t output_interval_count_;
  int input_origin_;
  int output_origin_;
};

AxisMapping get_y_mapping(const Geometry& geometry) {
  return {geometry.full_input.height, geometry.full_output.height, geometry.input_origin.y,
          geometry.output_origin.y};
}

AxisMapping get_x_mapping(const Geometry& geometry) {
  return {geometry.full_input.width, geometry.full_output.width, geometry.input_origin.x,
          geometry.output_origin.x};
}

class UpsampleKernel final : public CpuKernel {
 public:
  UpsampleKernel(const KernelSpec& spec, int thread_count)
      : CpuKernel(spec, thread_count), block_size_(get_l1_block_size(output_channel_count_)) {
    BufferLayout scratch_layout;
    const int64_t buffer_size = (block_size_ + 2) * output_channel_count_;
    interpolated_row_offset_ = scratch_layout.add_array(buffer_size);
    result_offset_ = scratch_layout.add_array(buffer_size);
    reserve_scratch(scratch_layout.size());
  }

 private:
  [[nodiscard]] RowMatrix get_buffer(const Worker& worker, int64_t offset) const {
    return {worker.scratch + offset, output_channel_count_};
  }

  [[nodiscard]] RowMatrix get_zeroed_buffer(const Worker& worker, int64_t offset,
                                            int64_t pixel_count) const {
    std::fill_n(worker.scratch + offset, pixel_count * output_channel_count_, 0.0F);
    return get_buffer(worker, offset);
  }

  /// Interpolates vertically, then horizontally.
  void compute_output(const ForwardArgs& args) override {
    const Geometry& geometry = args.geometry;
    const AxisMapping x_mapping = get_x_mapping(geometry);
    const auto upsample_run = [&](const Worker& worker, Run run) {
      const SamplePosition y = get_y_mapping(geometry).locate_sample(run.y);
      const int first_column = x_mapping.locate_sample(run.x).first_index;
      const int width =
          x_mapping.locate_sample(run.x + run.length - 1).get_last_index() - first_column + 1;
      const RowMatrix interpolated_row = get_zeroed_buffer(worker, interpolated_row_offset_, width);
      for (int row = y.first_index; row <= y.get_last_index(); ++row) {
        add_scaled_rows(args.inputs, {run.slice_index, row, first_column, width}, y.get_weight(row),
                        interpolated_row);
      }
      const RowMatrix result = get_buffer(worker, result_offset_);
      std::array<SamplePosition, kMaxL1BlockSize> positions;
      interpolate_pixels(
          interpolated_row,
          x_mapping.locate_samples(run.x, first_column,
                                   {positions.data(), static_cast<size_t>(run.length)}),
          output_channel_count_, result);
      write_rows(result, run, args.output, worker.partial_sums);
    };
    parallel_for_runs({geometry.slice_count, geometry.output}, block_size_, args.memory,
                      upsample_run);
  }

  /// Applies the transposed interpolation as a gather, so that workers write disjoint pixels.
  void compute_gradients(const BackwardArgs& args) override {
    const Geometry& geometry = args.geometry;
    const AxisMapping x_mapping = get_x_mapping(geometry);
    const auto backpropagate_run = [&](const Worker& worker, Run run) {
      const Range input_columns{run.x, run.x + run.length};
      const Range output_rows = get_y_mapping(geometry).find_dependent_outputs({run.y, run.y + 1});
      // The first and the last pixel receive the terms of the run's neighbors, and are discarded.
      const RowMatrix result = get_zeroed_buffer(worker, result_offset_, run.length + 2);
      const auto accumulate_block = [&](Range output_columns) {
        const int first_column = static_cast<int>(output_columns.begin);
        const int width = static_cast<int>(output_columns.size());
        const RowMatrix interpolated_row =
            get_zeroed_buffer(worker, interpolated_row_offset_, width);
        for (int row = static_cast<int>(output_rows.begin); row < output_rows.end; ++row) {
          add_scaled_rows(args.grad_output, {run.slice_index, row, first_column, width},
                          get_y_mapping(geometry).locate_sample(row).get_weight(run.y),
                          interpolated_row);
        }
        std::array<SamplePosition, kMaxL1BlockSize> positions;
        scatter_pixels(interpolated_row,
                       x_mapping.locate_samples(first_column, run.x - 1,
                                                {positions.data(), static_cast<size_t>(width)}),
                       output_channel_count_, result);
      };
      for_each_block(x_mapping.find_dependent_outputs(input_columns), block_size_,
                     accumulate_block);
      write_rows(result.get_submatrix(1), run, args.grad_inputs, worker.partial_sums);
    };
    parallel_for_runs({geometry.slice_count, geometry.input}, block_size_, args.memory,
                      backpropagate_run);
  }

  int64_t block_size_;  // pixels

  // Offsets in Worker::scratch.
  int64_t interpolated_row_offset_;  // the vertically interpolated row
  int64_t result_offset_;            // one run of the tensor that is written
};

}  // namespace

std::unique_ptr<CpuKernel> create_upsample_kernel(const KernelSpec& spec, int thread_count) {
  return std::make_unique<UpsampleKernel>(spec, thread_count);
}

}  // namespace denoise::kernels::cpu
