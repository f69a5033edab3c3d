#include "kernels/cpu/interpolation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/interpolation.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace denoise::kernels::cpu::HWY_NAMESPACE {

void interpolate_pixels_simd(RowMatrix source, std::span<const SamplePosition> positions,
                             int64_t channel_count, RowMatrix destination) {
  for (const SamplePosition position : positions) {
    const float* first_pixel = source.get_submatrix(position.first_index).data;
    const float* last_pixel = source.get_submatrix(position.get_last_index()).data;
    const auto interpolate = [&](ChannelLanes lanes, int64_t c) DENOISE_INLINE_LAMBDA {
      const Vector first_term =
          hn::Mul(lanes.mask.load_lanes(first_pixel + c), broadcast(1 - position.fraction));
      lanes.mask.store_lanes(hn::MulAdd(lanes.mask.load_lanes(last_pixel + c),
                                        broadcast(position.fraction), first_term),
                             destination.data + c);
    };
    for_each_channel_vector({0, channel_count}, interpolate);
    destination = destination.get_submatrix(1);
  }
}

void scatter_pixels_simd(RowMatrix source, std::span<const SamplePosition> positions,
                         int64_t channel_count, RowMatrix destination) {
  for (const SamplePosition position : positions) {
    for (int index = position.first_index; index <= position.get_last_index(); ++index) {
      const Vector weight = broadcast(position.get_weight(index));
      float* pixel = destination.get_submatrix(index).data;
      const auto accumulate = [&](ChannelLanes lanes, int64_t c) DENOISE_INLINE_LAMBDA {
        lanes.mask.store_lanes(hn::MulAdd(lanes.mask.load_lanes(source.data + c), weight,
                                          lanes.mask.load_lanes(pixel + c)),
                               pixel + c);
      };
      for_each_channel_vector({0, channel_count}, accumulate);
    }
    source = source.get_submatrix(1);
  }
}

}  // namespace denoise::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace denoise::kernels::cpu {

HWY_EXPORT(interpolate_pixels_simd);
HWY_EXPORT(scatter_pixels_simd);

void interpolate_pixels(RowMatrix source, std::span<const SamplePosition> positions,
                        int64_t channel_count, RowMatrix destination) {
  HWY_DYNAMIC_DISPATCH(interpolate_pixels_simd)(source, positions, channel_count, destination);
}

void scatter_pixels(RowMatrix source, std::span<const SamplePosition> positions,
                    int64_t channel_count, RowMatrix destination) {
  HWY_DYNAMIC_DISPATCH(scatter_pixels_simd)(source, positions, channel_count, destination);
}

}  // namespace denoise::kernels::cpu
#endif
