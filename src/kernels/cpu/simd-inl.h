// SIMD primitives, and vectorized loads and stores for the views of tensor_views.h. Highway
// includes this file once per instruction set, which requires the toggling include guard.
#if defined(DENOISE_KERNELS_CPU_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef DENOISE_KERNELS_CPU_SIMD_INL_H
#undef DENOISE_KERNELS_CPU_SIMD_INL_H
#else
#define DENOISE_KERNELS_CPU_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include "kernels/cpu/tensor_views.h"
#include "kernels/elementwise.h"

// An array of vectors is register-allocated only if the loops over it are fully unrolled.
#define DENOISE_UNROLL _Pragma("GCC unroll 16")

// Follows the parameter list of a lambda that uses vectors.
#define DENOISE_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace denoise::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using Vector = hn::Vec<FloatTag>;
inline constexpr int kLaneCount = static_cast<int>(hn::MaxLanes(FloatTag()));

HWY_INLINE Vector get_zero_vector() { return hn::Zero(FloatTag()); }
HWY_INLINE Vector broadcast(float value) { return hn::Set(FloatTag(), value); }
HWY_INLINE Vector load_vector(const float* source) { return hn::LoadU(FloatTag(), source); }
HWY_INLINE void store_vector(Vector value, float* destination) {
  hn::StoreU(value, FloatTag(), destination);
}

struct VectorMath {
  static HWY_INLINE Vector mul(Vector a, Vector b) { return hn::Mul(a, b); }
  static HWY_INLINE Vector fma(Vector a, Vector b, Vector c) { return hn::MulAdd(a, b, c); }
  static HWY_INLINE Vector select_positive(Vector condition, Vector if_true, Vector if_false) {
    return hn::IfThenElse(hn::Gt(condition, get_zero_vector()), if_true, if_false);
  }
};
DENOISE_DEFINE_ELEMENTWISE(VectorMath)

/// Restricts loads and stores to the first min(`lane_count`, kLaneCount) lanes. Masked-off lanes
/// load as 0.
class LaneMask {
 public:
#if HWY_TARGET <= HWY_AVX3  // AVX-512 masking has no overhead and suppresses faults
  HWY_INLINE explicit LaneMask(int64_t lane_count)
      : mask_(hn::FirstN(FloatTag(), HWY_MIN(lane_count, kLaneCount))) {}
  HWY_INLINE Vector load_lanes(const float* source) const {
    return hn::MaskedLoad(mask_, FloatTag(), source);
  }
  HWY_INLINE void store_lanes(Vector value, float* destination) const {
    hn::BlendedStore(value, mask_, FloatTag(), destination);
  }

 private:
  hn::Mask<FloatTag> mask_;
#else
  HWY_INLINE explicit LaneMask(int64_t lane_count) : lane_count_(lane_count) {}
  HWY_INLINE Vector load_lanes(const float* source) const {
    if (HWY_LIKELY(lane_count_ >= kLaneCount)) return load_vector(source);
#if HWY_TARGET == HWY_AVX2
    if (lane_count_ == kLaneCount / 2) {
      return hn::ZeroExtendVector(FloatTag(), hn::LoadU(hn::Half<FloatTag>(), source));
    }
#endif
    return load_partial_vector(source, lane_count_);
  }
  HWY_INLINE void store_lanes(Vector value, float* destination) const {
#if HWY_TARGET == HWY_AVX2
    if (lane_count_ == kLaneCount / 2) {
      hn::StoreU(hn::LowerHalf(value), hn::Half<FloatTag>(), destination);
      return;
    }
#endif
    HWY_LIKELY(lane_count_ >= kLaneCount) ? store_vector(value, destination)
                                          : store_partial_vector(value, destination, lane_count_);
  }

 private:
  static HWY_NOINLINE Vector load_partial_vector(const float* source, int64_t lane_count) {
    Vector value = get_zero_vector();
    DENOISE_UNROLL
    for (int i = 0; i < kLaneCount - 1; ++i) {
      if (i < lane_count) {
        value = hn::IfThenElse(hn::FirstN(FloatTag(), i), value, broadcast(source[i]));
      }
    }
    return hn::IfThenElseZero(hn::FirstN(FloatTag(), lane_count), value);
  }
  static HWY_NOINLINE void store_partial_vector(Vector value, float* destination,
                                                int64_t lane_count) {
    float lanes[kLaneCount];
    store_vector(value, lanes);
    DENOISE_UNROLL
    for (int i = 0; i < kLaneCount - 1; ++i) {
      if (i < lane_count) destination[i] = lanes[i];
    }
  }

  int64_t lane_count_;
#endif
};

/// Maps the lanes of a vector to consecutive channels of one pixel, from `channels.begin + offset`.
struct ChannelLanes {
  HWY_INLINE ChannelLanes(Range channels, int64_t offset)
      : first_channel_index(channels.begin + offset), mask(channels.size() - offset) {}
  HWY_INLINE ChannelLanes(int64_t channel_index, LaneMask lane_mask)
      : first_channel_index(channel_index), mask(lane_mask) {}

  /// Loads from a per-channel array, or broadcasts `default_value` if it is null.
  HWY_INLINE Vector load_coefficients(const float* coefficients, float default_value) const {
    return coefficients != nullptr ? mask.load_lanes(coefficients + first_channel_index)
                                   : broadcast(default_value);
  }

  int64_t first_channel_index;
  LaneMask mask;
};

/// Calls `visit(lanes, offset)` for each vector of `channels`, where `offset` is relative to
/// `channels.begin`. Full vectors have a separate call, in which the lane mask is a constant.
template <typename Visitor>
HWY_INLINE void for_each_channel_vector(Range channels, const Visitor& visit) {
  int64_t offset = 0;
  for (; offset + kLaneCount <= channels.size(); offset += kLaneCount) {
    visit(ChannelLanes(channels.begin + offset, LaneMask(kLaneCount)), offset);
  }
  if (offset < channels.size()) visit(ChannelLanes(channels, offset), offset);
}

/// Maps the lanes of a vector to consecutive pixels of a single-channel tensor.
struct PixelLanes {
  HWY_INLINE explicit PixelLanes(int64_t pixel_count) : mask(pixel_count) {}

  static HWY_INLINE Vector load_coefficients(const float* coefficients, float default_value) {
    return broadcast(coefficients != nullptr ? *coefficients : default_value);
  }

  int64_t first_channel_index = 0;
  LaneMask mask;
};

/// Loads, stores or prefetches one vector of a view. `offset` is from TensorLayout::get_offset().
template <typename View>
struct Accessor;

template <>
struct Accessor<InputView> {
  template <typename Lanes>
  HWY_INLINE Accessor(const InputView& view, const Lanes& lanes)
      : scale(lanes.load_coefficients(view.input.scale, 1)),
        shift(lanes.load_coefficients(view.input.shift, 0)),
        negative_slope(broadcast(view.input.negative_slope)),
        y(static_cast<const float*>(view.input.data) + lanes.first_channel_index),
        mask(lanes.mask) {}

  HWY_INLINE Vector load(int64_t offset) const {
    // activation_forward() without its comparison: the sign bit selects, which differs only at 0.
    const Vector normalized = hn::MulAdd(mask.load_lanes(y + offset), scale, shift);
    return hn::IfNegativeThenElse(normalized, hn::Mul(normalized, negative_slope), normalized);
  }

  HWY_INLINE void prefetch(int64_t offset) const { __builtin_prefetch(y + offset); }

  Vector scale, shift, negative_slope;
  const float* y;
  LaneMask mask;
};

template <>
struct Accessor<GradOutputView> {
  template <typename Lanes>
  HWY_INLINE Accessor(const GradOutputView& view, const Lanes& lanes)
      : gradient_factor(lanes.load_coefficients(view.grad_output.gradient_factor, 1)),
        y_factor(lanes.load_coefficients(view.grad_output.y_factor, 0)),
        constant_term(lanes.load_coefficients(view.grad_output.offset, 0)),
        gradient(static_cast<const float*>(view.grad_output.gradient) + lanes.first_channel_index),
        y(view.grad_output.y != nullptr
              ? static_cast<const float*>(view.grad_output.y) + lanes.first_channel_index
              : gradient),
        mask(lanes.mask) {}

  HWY_INLINE Vector load(int64_t offset) const {
    return batch_norm_backward(mask.load_lanes(gradient + offset), mask.load_lanes(y + offset),
                               gradient_factor, y_factor, constant_term);
  }

  HWY_INLINE void prefetch(int64_t offset) const {
    __builtin_prefetch(gradient + offset);
    __builtin_prefetch(y + offset);
  }

  Vector gradient_factor, y_factor, constant_term;
  const float* gradient;
  const float* y;
  LaneMask mask;
};

/// Accumulates one vector of PartialSums in registers.
struct SumAccumulator {
  HWY_INLINE SumAccumulator() : values(get_zero_vector()), products(get_zero_vector()) {}

  HWY_INLINE void add_term(Vector value, Vector y) {
    values = hn::Add(values, value);
    products = hn::MulAdd(value, y, products);
  }

  HWY_INLINE void flush(PartialSums sums, int64_t channel_index, LaneMask mask) const {
    mask.store_lanes(hn::Add(mask.load_lanes(sums.values + channel_index), values),
                     sums.values + channel_index);
    mask.store_lanes(hn::Add(mask.load_lanes(sums.products + channel_index), products),
                     sums.products + channel_index);
  }

  Vector values, products;
};

template <>
struct Accessor<OutputView> {
  HWY_INLINE Accessor(const OutputView& view, const ChannelLanes& lanes)
      : bias(lanes.load_coefficients(view.bias, 0)),
        y(view.y + lanes.first_channel_index),
        mask(lanes.mask) {}

  HWY_INLINE void store(int64_t offset, Vector value) {
    value = hn::Add(value, bias);
    accumulator.add_term(value, value);
    mask.store_lanes(value, y + offset);
  }

  HWY_INLINE void prefetch(int64_t offset) const { __builtin_prefetch(y + offset); }

  SumAccumulator accumulator;
  Vector bias;
  float* y;
  LaneMask mask;
};

template <>
struct Accessor<GradInputView> {
  HWY_INLINE Accessor(const GradInputView& view, const ChannelLanes& lanes)
      : input({view.layout, view.input}, lanes),
        gradient(static_cast<float*>(view.grad_input.gradient) + lanes.first_channel_index),
        mask(lanes.mask),
        accumulate(view.grad_input.accumulate) {}

  HWY_INLINE void store(int64_t offset, Vector dz) {
    const Vector y = mask.load_lanes(input.y + offset);
    const Vector value = activation_backward(dz, y, input.scale, input.shift, input.negative_slope);
    accumulator.add_term(value, y);
    mask.store_lanes(accumulate ? hn::Add(value, mask.load_lanes(gradient + offset)) : value,
                     gradient + offset);
  }

  HWY_INLINE void prefetch(int64_t offset) const {
    input.prefetch(offset);
    __builtin_prefetch(gradient + offset);
  }

  SumAccumulator accumulator;
  Accessor<InputView> input;
  float* gradient;
  LaneMask mask;
  bool accumulate;
};

}  // namespace denoise::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
