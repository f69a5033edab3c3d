#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/elementwise.h"

namespace denoise::kernels {

/// The Charbonnier loss of an error e is sqrt(e^2 + epsilon^2).
inline constexpr float kCharbonnierEpsilon = 1e-3F;

/// The loss over `element_count` values of a batch. All pointers refer to device memory.
struct LossArgs {
  float mse_weight = 1;
  float l1_weight = 0;
  float charbonnier_weight = 0;
  int64_t element_count = 0;
  const float* output = nullptr;
  const float* target = nullptr;
  float* gradient = nullptr;
  float weight = 1;              // the reciprocal of the global batch's element count
  const float* scale = nullptr;  // the scalar loss scale, which prevents fp16 gradient underflow
  double* sum = nullptr;         // optional: accumulates the losses, times `weight`
};

/// Returns the loss of one element, and writes its gradient times `factor`.
DENOISE_HOST_DEVICE float compute_element_loss(const LossArgs& args, int64_t index, float factor) {
  const float error = args.output[index] - args.target[index];
  const auto sign = static_cast<float>(static_cast<int>(error > 0) - static_cast<int>(error < 0));
  float loss = error * (args.mse_weight * error + args.l1_weight * sign);
  float derivative = 2 * args.mse_weight * error + args.l1_weight * sign;
  if (args.charbonnier_weight > 0) {
    const float distance = sqrtf(error * error + kCharbonnierEpsilon * kCharbonnierEpsilon);
    loss += args.charbonnier_weight * distance;
    derivative += args.charbonnier_weight * error / distance;
  }
  args.gradient[index] = factor * derivative;
  return loss;
}

}  // namespace denoise::kernels
