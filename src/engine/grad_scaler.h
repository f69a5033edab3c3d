#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "engine/model.h"

namespace denoise::engine {

/// Dynamic loss scaling for fp16, as torch.amp.GradScaler: the scale decreases after an overflow
/// and increases after a fixed number of finite steps. Never synchronizes the device. Not
/// thread-safe.
class GradScaler {
 public:
  /// `pixel_count` is that of the global batch. A disabled scaler has a constant scale of 1.
  GradScaler(bool is_enabled, int64_t pixel_count, at::Device device);

  /// An fp32 scalar on the device, updated in place.
  [[nodiscard]] const at::Tensor& get_scale() const { return scale_; }

  /// Divides `gradients` by the scale in place, and updates the scale. Returns
  /// StepResult::overflow.
  at::Tensor unscale_and_update(at::TensorList gradients);

  [[nodiscard]] NamedTensors get_state() const;

  /// Ignores missing tensors, so a state from another precision leaves the initial scale.
  void load_state(const NamedTensors& state);

 private:
  bool is_enabled_;
  at::Tensor scale_;
  at::Tensor finite_step_count_;
};

}  // namespace denoise::engine
