#pragma once

#include <gtest/gtest.h>

#include <array>
#include <map>
#include <string>

#include "core/random.h"
#include "kernels/cpu/factory.h"
#include "kernels/guarded_buffer.h"
#include "kernels/reference_ops.h"

namespace denoise::kernels::testing {

/// Result arrays by name. A kernel's fp32 and fp64 results convert to double exactly.
using NamedArrays = std::map<std::string, std::vector<double>>;

/// The optional results that a kernel is asked to compute.
struct RequestedResults {
  bool needs_sums = true;
  bool needs_grad_inputs = true;
  bool needs_weight_gradient = true;
};

/// Random operands for one KernelSpec. Runs them through the reference and through a CPU kernel.
class KernelTestHarness {
 public:
  KernelTestHarness(KernelSpec kernel_spec, int slice_count, Extent input_extent,
                    Extent output_extent, Random& random)
      : spec(std::move(kernel_spec)),
        geometry{slice_count, input_extent, output_extent, {}, {}, input_extent, output_extent} {
    const auto sample_array = [&](int64_t element_count, double min_value = -1,
                                  double max_value = 1) {
      std::vector<float> values(element_count);
      for (float& value : values)
        value = static_cast<float>(random.sample_uniform(min_value, max_value));
      return values;
    };
    const auto sample_bernoulli = [&](int inverse_probability) {
      return random.sample_int(1, inverse_probability) == 1;
    };
    for (const TensorSpec& tensor_spec : spec.inputs) {
      StoredInput& input = inputs_.emplace_back();
      if (sample_bernoulli(2))
        input.crop_offset = {random.sample_int(0, 3), random.sample_int(0, 3)};
      input.extent = {input_extent.height + 2 * input.crop_offset.y,
                      input_extent.width + input.crop_offset.x};
      input.channel_count = tensor_spec.channel_count;
      input.y = sample_array(slice_count * input.extent.get_pixel_count() * input.channel_count);
      input.gradient = sample_array(std::ssize(input.y), -0.1, 0.1);
      if (!sample_bernoulli(3)) {
        input.scale = sample_array(input.channel_count, 0.5, 2);
        input.shift = sample_array(input.channel_count, -0.4, 0.4);
      }
      input.negative_slope = std::array{0.0F, 0.2F, 1.0F}[random.sample_int(0, 2)];
      input.requires_grad = !sample_bernoulli(8);
      input.accumulate = sample_bernoulli(2);
    }
    const int channel_count = spec.output.channel_count;
    if (spec.is_convolution()) {
      const graph::ops::Conv conv = spec.get_conv();
      weight_ = sample_array(channel_count * spec.get_input_channel_count() * conv.kernel_size *
                             conv.kernel_size);
      if (conv.has_bias) bias_ = sample_array(channel_count);
    }
    output_gradient_ = sample_array(slice_count * output_extent.get_pixel_count() * channel_count);
    if (sample_bernoulli(2)) {  // the output is followed by BatchNorm
      stored_output_ = sample_array(std::ssize(output_gradient_));
      gradient_factor_ = sample_array(channel_count);
      y_factor_ = sample_array(channel_count);
      gradient_offset_ = sample_array(channel_count);
    }
  }

  /// For each array of sums NAME, "NAME magnitude" contains the sums of the absolute terms.
  [[nodiscard]] NamedArrays run_reference() const {
    const ReferenceTensor dy = compute_output_gradient();
    LinearOpResult linear_result = apply_linear_op(spec, weight_, compute_activations(), dy);
    NamedArrays results;
    const int channel_count = dy.channel_count;
    for (size_t i = 0; i < dy.values.size(); ++i) {
      const int c = static_cast<int>(i % channel_count);
      const double y = linear_result.y.values[i] += bias_.empty() ? 0 : bias_[c];
      add_term(results, "y sums", 2 * channel_count, c, y);
      add_term(results, "y sums", 2 * channel_count, channel_count + c, y * y);
      if (has_bias_gradient()) add_term(results, "bias_gradient", channel_count, c, dy.values[i]);
    }
    results["y"] = linear_result.y.values;
    if (!weight_.empty()) results["weight_gradient"] = linear_result.weight_gradient;
    int first_channel_index = 0;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].requires_grad) {
        add_reference_grad_input(inputs_[i], linear_result.dz, first_channel_index,
                                 get_grad_input_name(i), results);
      }
      first_channel_index += inputs_[i].channel_count;
    }
    return results;
  }

  /// Runs one training step, and checks that the kernel writes only within its footprint.
  [[nodiscard]] NamedArrays run_kernel(int thread_count, RequestedResults requested = {}) const {
    const auto kernel = cpu::create_kernel(spec, thread_count);
    GuardedBuffer buffer(cpu::compute_footprint(spec, geometry, thread_count));
    NamedArrays results;
    const auto allocate_sums = [&](const std::string& name, int channel_count) -> double* {
      if (!requested.needs_sums) return nullptr;
      return (results[name + " sums"] = std::vector<double>(2 * channel_count)).data();
    };
    kernel->load_weights(get_weight(), get_bias(), buffer.prepare_memory());
    std::vector<float> y(output_gradient_.size(), NAN);
    kernel->forward(geometry, get_inputs(), y.data(), allocate_sums("y", spec.output.channel_count),
                    buffer.prepare_memory());
    results["y"].assign(y.begin(), y.end());

    std::vector<StoredInput> inputs = inputs_;
    std::vector<GradInput> grad_inputs(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!requested.needs_grad_inputs || !inputs[i].requires_grad) continue;
      grad_inputs[i] = {inputs[i].gradient.data(), inputs[i].accumulate,
                        allocate_sums(get_grad_input_name(i), inputs[i].channel_count)};
    }
    kernel->backward(geometry, get_inputs(), get_grad_output(), grad_inputs,
                     requested.needs_weight_gradient, buffer.prepare_memory());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (grad_inputs[i].gradient == nullptr) continue;
      results[get_grad_input_name(i)].assign(inputs[i].gradient.begin(), inputs[i].gradient.end());
    }
    if (requested.needs_weight_gradient) store_parameter_gradients(*kernel, buffer, results);
    EXPECT_TRUE(buffer.are_guards_intact());
    return results;
  }

  void store_parameter_gradients(Kernel& kernel, GuardedBuffer& buffer,
                                 NamedArrays& results) const {
    if (weight_.empty()) return;
    std::vector<float> weight_gradient(weight_.size(), NAN);
    std::vector<float> bias_gradient(bias_.size(), NAN);
    kernel.store_gradients(weight_gradient.data(),
                           has_bias_gradient() ? bias_gradient.data() : nullptr,
                           buffer.prepare_memory());
    results["weight_gradient"].assign(weight_gradient.begin(), weight_gradient.end());
    if (!has_bias_gradient()) return;
    results["bias_gradient"].assign(bias_gradient.begin(), bias_gradient.end());
  }

  [[nodiscard]] std::vector<KernelInput> get_inputs() const {
    std::vector<KernelInput> kernel_inputs;
    kernel_inputs.reserve(inputs_.size());
    for (const StoredInput& input : inputs_) {
      kernel_inputs.push_back({input.y.data(), input.extent, input.crop_offset,
                               get_data_or_null(input.scale), get_data_or_null(input.shift),
                               input.negative_slope});
    }
    return kernel_inputs;
  }

  [[nodiscard]] GradOutput get_grad_output() const {
    return {output_gradient_.data(), get_data_or_null(stored_output_),
            get_data_or_null(gradient_factor_), get_data_or_null(y_factor_),
            get_data_or_null(gradient_offset_)};
  }

  [[nodiscard]] const float* get_weight() const { return get_data_or_null(weight_); }
  [[nodiscard]] const float* get_bias() const { return get_data_or_null(bias_); }

  KernelSpec spec;
  Geometry geometry;

 private:
  /// Owns the arrays of one KernelInput and its GradInput.
  struct StoredInput {
    Extent extent;
    Offset crop_offset;
    int channel_count = 0;
    std::vector<float> y, gradient, scale, shift;
    float negative_slope = 1;
    bool requires_grad = true;
    bool accumulate = false;

    /// `row` and `column` are relative to the crop.
    [[nodiscard]] size_t get_offset(int slice_index, int row, int column) const {
      const size_t row_index =
          static_cast<size_t>(slice_index) * extent.height + crop_offset.y + row;
      return (row_index * extent.width + crop_offset.x + column) * channel_count;
    }

    [[nodiscard]] double compute_preactivation(size_t element_index) const {
      if (scale.empty()) return y[element_index];
      const size_t c = element_index % channel_count;
      return double{y[element_index]} * scale[c] + shift[c];
    }

    [[nodiscard]] double compute_activation_slope(size_t element_index) const {
      return compute_preactivation(element_index) > 0 ? 1 : negative_slope;
    }
  };

  static const float* get_data_or_null(const std::vector<float>& values) {
    return values.empty() ? nullptr : values.data();
  }

  static std::string get_grad_input_name(size_t input_index) {
    return "grad_input_" + std::to_string(input_index);
  }

  static void add_term(NamedArrays& results, const std::string& name, int array_size, int index,
                       double term) {
    results.try_emplace(name, array_size).first->second[index] += term;
    results.try_emplace(name + " magnitude", array_size).first->second[index] += std::abs(term);
  }

  [[nodiscard]] bool has_batch_norm() const { return !stored_output_.empty(); }
  [[nodiscard]] bool has_bias_gradient() const { return !bias_.empty() && !has_batch_norm(); }

  [[nodiscard]] ReferenceTensor compute_activations() const {
    ReferenceTensor z(geometry.slice_count, geometry.input, spec.get_input_channel_count());
    z.for_each_pixel([&](int slice_index, int y, int x) {
      double* element = z.get_pixel(slice_index, y, x);
      for (const StoredInput& input : inputs_) {
        for (int c = 0; c < input.channel_count; ++c) {
          const size_t i = input.get_offset(slice_index, y, x) + c;
          *element++ = input.compute_preactivation(i) * input.compute_activation_slope(i);
        }
      }
    });
    return z;
  }

  [[nodiscard]] ReferenceTensor compute_output_gradient() const {
    ReferenceTensor dy(geometry.slice_count, geometry.output, spec.output.channel_count);
    for (size_t i = 0; i < output_gradient_.size(); ++i) {
      const size_t c = i % dy.channel_count;
      dy.values[i] = has_batch_norm()
                         ? double{gradient_factor_[c]} * output_gradient_[i] +
                               double{y_factor_[c]} * stored_output_[i] + gradient_offset_[c]
                         : output_gradient_[i];
    }
    return dy;
  }

  static void add_reference_grad_input(const StoredInput& input, const ReferenceTensor& dz,
                                       int first_channel_index, const std::string& name,
                                       NamedArrays& results) {
    std::vector<double> gradient(input.gradient.begin(), input.gradient.end());
    const std::string sums_name = name + " sums";
    const int channel_count = input.channel_count;
    dz.for_each_pixel([&](int slice_index, int y, int x) {
      for (int c = 0; c < channel_count; ++c) {
        const size_t i = input.get_offset(slice_index, y, x) + c;
        const double term = dz.get_pixel(slice_index, y, x)[first_channel_index + c] *
                            input.compute_activation_slope(i);
        gradient[i] = input.accumulate ? gradient[i] + term : term;
        add_term(results, sums_name, 2 * channel_count, c, term);
        add_term(results, sums_name, 2 * channel_count, channel_count + c, term * input.y[i]);
      }
    });
    results[name] = gradient;
  }

  std::vector<StoredInput> inputs_;
  std::vector<float> weight_, bias_;

  // The arrays of GradOutput.
  std::vector<float> output_gradient_, stored_output_;
  std::vector<float> gradient_factor_, y_factor_, gradient_offset_;
};

}  // namespace denoise::kernels::testing
