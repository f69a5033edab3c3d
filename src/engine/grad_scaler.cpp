#include "engine/grad_scaler.h"

#include <ATen/ops/_amp_foreach_non_finite_check_and_unscale.h>
#include <ATen/ops/_amp_update_scale.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>

#include <bit>

namespace denoise::engine {
namespace {

// Scales an output error of 0.02, backpropagated through a weight of 0.01, to about 0.1.
constexpr double kInitialScalePerPixel = 256;
constexpr double kGrowthFactor = 2;
constexpr double kBackoffFactor = 0.25;
constexpr int64_t kGrowthInterval = 100;  // consecutive finite steps

double compute_initial_scale(int64_t pixel_count) {
  return kInitialScalePerPixel *
         static_cast<double>(std::bit_ceil(static_cast<uint64_t>(pixel_count)));
}

}  // namespace

GradScaler::GradScaler(bool is_enabled, int64_t pixel_count, at::Device device)
    : is_enabled_(is_enabled),
      scale_(at::full({}, is_enabled ? compute_initial_scale(pixel_count) : 1.0, device)),
      finite_step_count_(at::zeros({}, at::TensorOptions(device).dtype(at::kInt))) {}

at::Tensor GradScaler::unscale_and_update(at::TensorList gradients) {
  if (!is_enabled_) return {};
  at::Tensor overflow = at::zeros({}, scale_.options());
  at::_amp_foreach_non_finite_check_and_unscale_(gradients, overflow, scale_.reciprocal());
  at::_amp_update_scale_(scale_, finite_step_count_, overflow, kGrowthFactor, kBackoffFactor,
                         kGrowthInterval);
  return overflow;
}

NamedTensors GradScaler::get_state() const {
  if (!is_enabled_) return {};
  return {{"loss_scale", scale_}, {"good_steps", finite_step_count_}};  // checkpoint keys
}

// NOLINTNEXTLINE(readability-make-member-function-const): writes through views
void GradScaler::load_state(const NamedTensors& state) {
  for (const auto& [name, tensor] : get_state()) {
    if (state.contains(name)) tensor.copy_(state.at(name));
  }
}

}  // namespace denoise::engine
