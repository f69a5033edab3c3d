// Group and instance normalization of full slices. One worker processes all pixels of a range of
// groups: a first pass computes the statistics, and a second pass applies them.

#include <cmath>
#include <numeric>

#include "kernels/cpu/implementations.h"
#include "kernels/cpu/row_io.h"
#include "kernels/cpu/row_math.h"

namespace denoise::kernels::cpu {
namespace {

graph::ops::GroupNorm get_group_norm(const KernelSpec& spec) {
  const auto* instance_norm = std::get_if<graph::ops::InstanceNorm>(&spec.op);
  return instance_norm != nullptr ? instance_norm->to_group_norm(spec.output.channel_count)
                                  : std::get<graph::ops::GroupNorm>(spec.op);
}

class GroupNormKernel final : public CpuKernel {
 public:
  GroupNormKernel(const KernelSpec& spec, int thread_count)
      : CpuKernel(spec, thread_count),
        norm_(get_group_norm(spec)),
        group_size_(output_channel_count_ / norm_.group_count),
        block_size_(get_l1_block_size(output_channel_count_)),
        parameter_gradients_(size_t{2} * thread_count * output_channel_count_) {
    reserve_scratch((kCoefficientRowCount + 3 * int64_t{kMomentCount} + 2 * block_size_) *
                    output_channel_count_);
  }

  void load_weights(const float* weight, const float* bias, KernelMemory /*memory*/) override {
    norm_weight_ = weight;
    norm_bias_ = bias;
    std::ranges::fill(parameter_gradients_, 0.0);
  }

  void store_gradients(float* weight_gradient, float* bias_gradient,
                       KernelMemory /*memory*/) override {
    for (int c = 0; c < output_channel_count_; ++c) {
      double weight_sum = 0;
      double bias_sum = 0;
      for (int worker_index = 0; worker_index < thread_count_; ++worker_index) {
        weight_sum += get_parameter_gradients(worker_index, c)[0];
        bias_sum += get_parameter_gradients(worker_index, c)[1];
      }
      if (weight_gradient != nullptr) weight_gradient[c] = static_cast<float>(weight_sum);
      if (bias_gradient != nullptr) bias_gradient[c] = static_cast<float>(bias_sum);
    }
  }

 private:
  static constexpr int64_t kCoefficientRowCount = 4;
  static constexpr int64_t kMaxPixelsPerSum = 256;  // bounds the rounding error of fp32 sums

  /// Complete groups of one slice, and the worker's arrays for them, with one column per channel.
  struct Task {
    const Worker& worker;
    int slice_index;
    Extent extent;
    Range channels;
    const InputTensors& inputs;
    const GradOutputTensor* grad_output;  // null in the forward pass

    double* moments = reinterpret_cast<double*>(worker.scratch);  // [kMomentCount, channels]
    float* partial_moments = worker.scratch + 2 * channels.size() * kMomentCount;
    float* center = partial_moments + channels.size() * kMomentCount;
    float* v_factor = center + channels.size();
    float* dy_factor = v_factor + channels.size();
    float* offset = dy_factor + channels.size();
    float* rows = offset + channels.size();  // z, followed by dy

    [[nodiscard]] double get_moment(Moment moment, int64_t column) const {
      return moments[moment * channels.size() + column];
    }
  };

  struct Statistics {
    double mean;
    double inverse_stddev;
  };

  /// The weight and bias gradients that one worker has accumulated for `channel`.
  double* get_parameter_gradients(int worker_index, int64_t channel) {
    return &parameter_gradients_[2 * (int64_t{worker_index} * output_channel_count_ + channel)];
  }

  [[nodiscard]] double get_weight(int64_t channel) const {
    return norm_weight_ != nullptr ? norm_weight_[channel] : 1;
  }

  /// Gives each worker a contiguous range of the batch's groups, in units of full cache lines.
  template <typename Function>
  void for_each_task(const Geometry& geometry, const InputTensors& inputs,
                     const GradOutputTensor* grad_output, KernelMemory memory,
                     const Function& process_task) const {
    const int64_t unit_size = std::lcm(group_size_, kFloatsPerCacheLine);
    const int64_t unit_count = ceil_div(output_channel_count_, unit_size);  // per slice
    for_each_worker(memory, [&](const Worker& worker) {
      const Range units =
          Range{0, geometry.slice_count * unit_count}.get_partition(worker.index, thread_count_);
      for (int slice_index = 0; slice_index < geometry.slice_count; ++slice_index) {
        const int64_t first_unit = slice_index * unit_count;
        const Range channels = Range{0, output_channel_count_}.intersect(
            {(units.begin - first_unit) * unit_size, (units.end - first_unit) * unit_size});
        if (channels.empty()) continue;
        process_task(Task{worker, slice_index, geometry.input, channels, inputs, grad_output});
      }
    });
  }

  /// Loads `pixels` block by block, and calls `visit(run, rows)`.
  template <typename Visitor>
  void for_each_loaded_run(const Task& task, Range pixels, const Visitor& visit) const {
    const int64_t column_count = task.channels.size();
    float* dy = task.grad_output != nullptr ? task.rows + block_size_ * column_count : nullptr;
    const TileGrid grid(1, task.extent);
    for_each_block(pixels, block_size_, [&](Range block) {
      grid.for_each_run(block, [&](Run run, int64_t /*offset*/) {
        run.slice_index = task.slice_index;
        read_rows(task.inputs.select_channels(task.channels), run, {task.rows, column_count});
        if (dy != nullptr)
          read_rows(task.grad_output->select_channels(task.channels), run, {dy, column_count});
        visit(run, CenteredRows{run.length, column_count, task.rows, task.center, dy});
      });
    });
  }

  /// The moments are centered on one pixel, which prevents cancellation in the variance.
  void compute_moments(const Task& task) const {
    const int64_t moment_count = task.channels.size() * kMomentCount;
    read_rows(task.inputs.select_channels(task.channels),
              {task.slice_index, task.extent.height / 2, task.extent.width / 2, 1},
              {task.center, task.channels.size()});
    std::fill_n(task.moments, moment_count, 0.0);
    for_each_block({0, task.extent.get_pixel_count()}, kMaxPixelsPerSum, [&](Range pixels) {
      std::fill_n(task.partial_moments, moment_count, 0.0F);
      for_each_loaded_run(task, pixels, [&](Run /*run*/, const CenteredRows& rows) {
        accumulate_moments(rows, task.partial_moments);
      });
      for (int64_t i = 0; i < moment_count; ++i) task.moments[i] += task.partial_moments[i];
    });
  }

  [[nodiscard]] Statistics compute_statistics(const Task& task, Range columns) const {
    const auto pixel_count = static_cast<double>(task.extent.get_pixel_count());
    double mean = 0;
    for (int64_t c = columns.begin; c < columns.end; ++c) {
      mean += (task.center[c] + task.get_moment(kSumOfV, c) / pixel_count) / group_size_;
    }
    double variance = 0;
    for (int64_t c = columns.begin; c < columns.end; ++c) {
      const double shift = task.center[c] - mean;
      const double sum =
          task.get_moment(kSumOfSquaredV, c) + 2 * shift * task.get_moment(kSumOfV, c);
      variance += (sum / pixel_count + shift * shift) / group_size_;
    }
    return {mean, 1 / std::sqrt(std::max(variance, 0.0) + norm_.epsilon)};
  }

  /// Calls `compute_coefficients(columns, statistics)` for each group, and writes the linear map.
  template <typename View, typename Function>
  void run_task(const Task& task, const ConcatView<View>& destination,
                const Function& compute_coefficients) const {
    compute_moments(task);
    for (int64_t column = 0; column < task.channels.size(); column += group_size_) {
      const Range columns{column, column + group_size_};
      compute_coefficients(columns, compute_statistics(task, columns));
    }
    for_each_block({0, task.extent.get_pixel_count()}, kMaxPixelsPerSum, [&](Range pixels) {
      for_each_loaded_run(task, pixels, [&](Run run, const CenteredRows& rows) {
        apply_linear_map(rows, task.v_factor, task.dy_factor, task.offset);
        write_rows({rows.z, rows.column_count}, run, destination.select_channels(task.channels),
                   task.worker.partial_sums);
      });
      task.worker.flush_partial_sums();
    });
  }

  void compute_output(const ForwardArgs& args) override {
    for_each_task(args.geometry, args.inputs, nullptr, args.memory, [&](const Task& task) {
      run_task(task, args.output, [&](Range columns, Statistics statistics) {
        for (int64_t c = columns.begin; c < columns.end; ++c) {
          const int64_t channel = task.channels.begin + c;
          const double scale = get_weight(channel) * statistics.inverse_stddev;
          const double bias = norm_bias_ != nullptr ? norm_bias_[channel] : 0;
          task.v_factor[c] = static_cast<float>(scale);
          task.offset[c] = static_cast<float>(bias + scale * (task.center[c] - statistics.mean));
        }
      });
    });
  }

  /// With n the normalized input and g = weight * dy, dz = (g - mean(g) - n * mean(g * n)) /
  /// stddev.
  void compute_backward_coefficients(const Task& task, Range columns, Statistics statistics,
                                     bool needs_weight_gradient) {
    const auto [mean, inverse_stddev] = statistics;
    const auto element_count = static_cast<double>(task.extent.get_pixel_count() * group_size_);
    double gradient_mean = 0;
    double product_mean = 0;
    for (int64_t c = columns.begin; c < columns.end; ++c) {
      const int64_t channel = task.channels.begin + c;
      const double bias_gradient = task.get_moment(kSumOfDy, c);
      const double weight_gradient = inverse_stddev * (task.get_moment(kSumOfDyTimesV, c) +
                                                       (task.center[c] - mean) * bias_gradient);
      gradient_mean += get_weight(channel) * bias_gradient / element_count;
      product_mean += get_weight(channel) * weight_gradient / element_count;
      if (!needs_weight_gradient) continue;
      get_parameter_gradients(task.worker.index, channel)[0] += weight_gradient;
      get_parameter_gradients(task.worker.index, channel)[1] += bias_gradient;
    }
    const double v_factor = -inverse_stddev * inverse_stddev * product_mean;
    for (int64_t c = columns.begin; c < columns.end; ++c) {
      task.v_factor[c] = static_cast<float>(v_factor);
      task.dy_factor[c] = static_cast<float>(get_weight(task.channels.begin + c) * inverse_stddev);
      task.offset[c] =
          static_cast<float>(v_factor * (task.center[c] - mean) - inverse_stddev * gradient_mean);
    }
  }

  void compute_gradients(const BackwardArgs& args) override {
    for_each_task(
        args.geometry, args.inputs, &args.grad_output, args.memory, [&](const Task& task) {
          run_task(task, args.grad_inputs, [&](Range columns, Statistics statistics) {
            compute_backward_coefficients(task, columns, statistics, args.needs_weight_gradient);
          });
        });
  }

  graph::ops::GroupNorm norm_;
  int group_size_;      // channels
  int64_t block_size_;  // pixels
  const float* norm_weight_ = nullptr;
  const float* norm_bias_ = nullptr;
  std::vector<double> parameter_gradients_;  // [worker, channel, 2]
};

}  // namespace

std::unique_ptr<CpuKernel> create_group_norm_kernel(const KernelSpec& spec, int thread_count) {
  return std::make_unique<GroupNormKernel>(spec, thread_count);
}

}  // namespace denoise::kernels::cpu
