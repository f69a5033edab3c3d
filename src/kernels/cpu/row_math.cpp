#include "kernels/cpu/row_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/row_math.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace denoise::kernels::cpu::HWY_NAMESPACE {

void accumulate_moments_simd(const CenteredRows& rows, float* moments) {
  const auto [row_count, column_count, z, center, dy] = rows;
  for (int64_t c = 0; c < column_count; c += kLaneCount) {
    const LaneMask mask(column_count - c);
    const Vector column_center = mask.load_lanes(center + c);
    SumAccumulator v_sums;
    SumAccumulator dy_sums;
    for (int64_t i = c; i < row_count * column_count; i += column_count) {
      const Vector v = hn::Sub(mask.load_lanes(z + i), column_center);
      v_sums.add_term(v, v);
      if (dy != nullptr) dy_sums.add_term(mask.load_lanes(dy + i), v);
    }
    v_sums.flush({moments + kSumOfV * column_count, moments + kSumOfSquaredV * column_count}, c,
                 mask);
    dy_sums.flush({moments + kSumOfDy * column_count, moments + kSumOfDyTimesV * column_count}, c,
                  mask);
  }
}

void apply_linear_map_simd(const CenteredRows& rows, const float* v_factor, const float* dy_factor,
                           const float* offset) {
  const auto [row_count, column_count, z, center, dy] = rows;
  for (int64_t c = 0; c < column_count; c += kLaneCount) {
    const LaneMask mask(column_count - c);
    const Vector column_center = mask.load_lanes(center + c);
    const Vector column_v_factor = mask.load_lanes(v_factor + c);
    const Vector column_dy_factor = mask.load_lanes(dy_factor + c);
    const Vector column_offset = mask.load_lanes(offset + c);
    for (int64_t i = c; i < row_count * column_count; i += column_count) {
      Vector result = hn::MulAdd(hn::Sub(mask.load_lanes(z + i), column_center), column_v_factor,
                                 column_offset);
      if (dy != nullptr) result = hn::MulAdd(mask.load_lanes(dy + i), column_dy_factor, result);
      mask.store_lanes(result, z + i);
    }
  }
}

void update_maxima_simd(const float* values, int64_t float_count, float* maxima) {
  for (int64_t i = 0; i < float_count; i += kLaneCount) {
    const LaneMask mask(float_count - i);
    const Vector value = mask.load_lanes(values + i);
    const Vector maximum = mask.load_lanes(maxima + i);
    mask.store_lanes(
        hn::IfThenElse(hn::Or(hn::Gt(value, maximum), hn::IsNaN(value)), value, maximum),
        maxima + i);
  }
}

void route_gradient_simd(const float* maxima, int64_t float_count, float* dy, float* values) {
  for (int64_t i = 0; i < float_count; i += kLaneCount) {
    const LaneMask mask(float_count - i);
    const Vector value = mask.load_lanes(values + i);
    const Vector gradient = mask.load_lanes(dy + i);
    const auto is_maximum = hn::Or(hn::Eq(value, mask.load_lanes(maxima + i)), hn::IsNaN(value));
    mask.store_lanes(hn::IfThenElseZero(is_maximum, gradient), values + i);
    mask.store_lanes(hn::IfThenZeroElse(is_maximum, gradient), dy + i);
  }
}

}  // namespace denoise::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace denoise::kernels::cpu {

HWY_EXPORT(accumulate_moments_simd);
HWY_EXPORT(apply_linear_map_simd);
HWY_EXPORT(update_maxima_simd);
HWY_EXPORT(route_gradient_simd);

void accumulate_moments(const CenteredRows& rows, float* moments) {
  HWY_DYNAMIC_DISPATCH(accumulate_moments_simd)(rows, moments);
}

void apply_linear_map(const CenteredRows& rows, const float* v_factor, const float* dy_factor,
                      const float* offset) {
  HWY_DYNAMIC_DISPATCH(apply_linear_map_simd)(rows, v_factor, dy_factor, offset);
}

void update_maxima(const float* values, int64_t float_count, float* maxima) {
  HWY_DYNAMIC_DISPATCH(update_maxima_simd)(values, float_count, maxima);
}

void route_gradient(const float* maxima, int64_t float_count, float* dy, float* values) {
  HWY_DYNAMIC_DISPATCH(route_gradient_simd)(maxima, float_count, dy, values);
}

}  // namespace denoise::kernels::cpu
#endif
