#pragma once

// BatchNorm's per-channel arithmetic, which runs between the passes over the pixels.

#include <cmath>
#include <cstdint>

#include "kernels/elementwise.h"

namespace denoise::kernels {

/// One BatchNorm layer. Pointers refer to per-channel arrays in device memory, owned by the caller.
struct BatchNormArgs {
  int channel_count = 0;
  double element_count = 0;  // per channel, in the global batch
  double epsilon = 0;
  double momentum = 0;  // the weight of the batch statistics
  // The bias of the preceding convolution, or null. It cancels in the batch statistics, so y is
  // stored without it and only the running mean includes it.
  const float* conv_bias = nullptr;
  // If set, training normalizes with the running statistics and does not update them, and
  // `conv_bias` has a nonzero gradient.
  bool is_frozen = false;
  float* conv_bias_gradient = nullptr;

  const float* weight = nullptr;  // null without `affine`, as are the next three
  const float* bias = nullptr;
  float* weight_gradient = nullptr;
  float* bias_gradient = nullptr;
  float* running_mean = nullptr;
  float* running_var = nullptr;
  int64_t* tracked_batch_count = nullptr;  // a scalar

  double* sums = nullptr;           // 2 x channels, from Kernel::forward
  double* gradient_sums = nullptr;  // 2 x channels, from GradInput
  float* scale = nullptr;           // for KernelInput
  float* shift = nullptr;
  float* gradient_factor = nullptr;  // for GradOutput
  float* y_factor = nullptr;
  float* offset = nullptr;
};

enum class BatchNormStep : uint8_t {
  kUseRunningStatistics,     // computes scale and shift from the running statistics
  kUseBatchStatistics,       // computes scale and shift from `sums`
  kBackward,                 // computes parameter gradients and coefficients from `gradient_sums`
  kUpdateRunningStatistics,  // from `sums`, after the step has succeeded
};

DENOISE_HOST_DEVICE void run_batch_norm_channel(BatchNormStep step, const BatchNormArgs& args,
                                                int channel) {
  const double element_count = args.element_count;
  const double conv_bias = args.conv_bias != nullptr ? args.conv_bias[channel] : 0;
  double mean = args.running_mean[channel] - conv_bias;
  double variance = args.running_var[channel];
  if (step != BatchNormStep::kUseRunningStatistics && !args.is_frozen) {
    mean = args.sums[channel] / element_count;
    variance = args.sums[args.channel_count + channel] / element_count - mean * mean;
    if (variance < 0) variance = 0;
  }
  const double inverse_stddev = 1 / std::sqrt(variance + args.epsilon);
  const bool is_affine = args.weight != nullptr;
  const double scale = (is_affine ? args.weight[channel] : 1) * inverse_stddev;

  if (step == BatchNormStep::kBackward) {
    const double bias_gradient = args.gradient_sums[channel];
    const double weight_gradient =
        (args.gradient_sums[args.channel_count + channel] - mean * bias_gradient) * inverse_stddev;
    // Batch statistics depend on every element, whereas frozen statistics are constants.
    const double y_factor =
        args.is_frozen ? 0 : -scale * weight_gradient * inverse_stddev / element_count;
    if (is_affine) {
      args.weight_gradient[channel] = static_cast<float>(weight_gradient);
      args.bias_gradient[channel] = static_cast<float>(bias_gradient);
    }
    args.gradient_factor[channel] = static_cast<float>(scale);
    args.y_factor[channel] = static_cast<float>(y_factor);
    args.offset[channel] =
        args.is_frozen
            ? 0
            : static_cast<float>(-scale * bias_gradient / element_count - y_factor * mean);
    if (args.is_frozen && args.conv_bias != nullptr) {
      args.conv_bias_gradient[channel] = static_cast<float>(scale * bias_gradient);
    }
  } else if (step == BatchNormStep::kUpdateRunningStatistics) {
    if (args.is_frozen) return;
    if (channel == 0) ++*args.tracked_batch_count;
    if (!std::isfinite(variance)) return;  // an fp16 overflow must not affect later steps
    const double unbiased_variance =
        element_count > 1 ? variance * element_count / (element_count - 1) : 0;
    const double momentum = args.momentum;
    float& running_mean = args.running_mean[channel];
    float& running_var = args.running_var[channel];
    running_mean =
        static_cast<float>((1 - momentum) * running_mean + momentum * (mean + conv_bias));
    running_var = static_cast<float>((1 - momentum) * running_var + momentum * unbiased_variance);
  } else {
    args.scale[channel] = static_cast<float>(scale);
    args.shift[channel] = static_cast<float>((is_affine ? args.bias[channel] : 0) - mean * scale);
  }
}

}  // namespace denoise::kernels
