#include "kernels/cpu/row_io.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/row_io.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace denoise::kernels::cpu::HWY_NAMESPACE {
namespace {

// The pixels that share one load of the per-channel coefficients and one update of the sums. The
// group is small, so that the accesses are nearly sequential.
constexpr int kPixelGroupSize = 4;
constexpr int kPrefetchDistance = 512;  // floats

/// Calls `visit(lanes, channel_offset, first_pixel, pixel_count)` for each vector of `channels` and
/// each group of `pixels`. `pixel_count` is a constant in each call.
template <typename Visitor>
HWY_INLINE void for_each_pixel_group(Range pixels, Range channels, const Visitor& visit) {
  int64_t i = pixels.begin;
  for (; i + kPixelGroupSize <= pixels.end; i += kPixelGroupSize) {
    for_each_channel_vector(channels, [&](ChannelLanes lanes, int64_t c) DENOISE_INLINE_LAMBDA {
      visit(lanes, c, i, kPixelGroupSize);
    });
  }
  for (; i < pixels.end; ++i) {
    for_each_channel_vector(channels, [&](ChannelLanes lanes, int64_t c)
                                          DENOISE_INLINE_LAMBDA { visit(lanes, c, i, 1); });
  }
}

/// With kAccumulate, adds `scale` times the pixels to `destination`; otherwise, copies them. `view`
/// is a copy, so that the compiler need not reload it after each store.
template <bool kAccumulate, typename View>
void read_view(View view, Range channels, Run run, float scale, RowMatrix destination) {
  const TensorLayout& layout = view.layout;
  const bool is_row_in_bounds = run.y >= 0 && run.y < layout.extent.height;
  const Range valid_pixels =
      find_in_bounds_steps(run.x, run.step, is_row_in_bounds ? run.length : 0, layout.extent.width);
  const int64_t start_offset = layout.get_offset(run.slice_index, run.y, run.x);
  const int64_t pixel_stride = int64_t{run.step} * layout.channel_count;
  const auto store = [&](Vector value, LaneMask mask, float* element) DENOISE_INLINE_LAMBDA {
    if constexpr (kAccumulate)
      value = hn::MulAdd(value, broadcast(scale), mask.load_lanes(element));
    mask.store_lanes(value, element);
  };

  if constexpr (!kAccumulate) {
    for (const Range padding :
         {Range{0, valid_pixels.begin}, Range{valid_pixels.end, run.length}}) {
      for (int64_t i = padding.begin; i < padding.end; ++i) {
        std::fill_n(destination.get_submatrix(i).data, channels.size(), 0.0F);
      }
    }
  }
  if (pixel_stride == 1 && destination.row_stride == 1) {
    for (int64_t i = valid_pixels.begin; i < valid_pixels.end; i += kLaneCount) {
      const PixelLanes lanes(valid_pixels.end - i);
      store(Accessor<View>(view, lanes).load(start_offset + i), lanes.mask, destination.data + i);
    }
    return;
  }
  const auto read_group = [&](ChannelLanes lanes, int64_t c, int64_t first_pixel,
                              int pixel_count) DENOISE_INLINE_LAMBDA {
    const Accessor<View> accessor(view, lanes);
    DENOISE_UNROLL
    for (int k = 0; k < pixel_count; ++k) {
      const int64_t i = first_pixel + k;
      accessor.prefetch(start_offset + i * pixel_stride + kPrefetchDistance);
      store(accessor.load(start_offset + i * pixel_stride), lanes.mask,
            destination.get_submatrix(i, c).data);
    }
  };
  for_each_pixel_group(valid_pixels, channels, read_group);
}

template <typename View>
void write_view(RowMatrix source, Run run, View view, Range channels, PartialSums sums) {
  const int64_t start_offset = view.layout.get_offset(run.slice_index, run.y, run.x);
  const int64_t pixel_stride = int64_t{run.step} * view.layout.channel_count;
  const auto write_group = [&](ChannelLanes lanes, int64_t c, int64_t first_pixel,
                               int pixel_count) DENOISE_INLINE_LAMBDA {
    Accessor<View> accessor(view, lanes);
    DENOISE_UNROLL
    for (int k = 0; k < pixel_count; ++k) {
      const int64_t i = first_pixel + k;
      accessor.prefetch(start_offset + i * pixel_stride + kPrefetchDistance);
      accessor.store(start_offset + i * pixel_stride,
                     lanes.mask.load_lanes(source.get_submatrix(i, c).data));
    }
    accessor.accumulator.flush(sums, view.layout.concat_channels.begin + lanes.first_channel_index,
                               lanes.mask);
  };
  for_each_pixel_group({0, run.length}, channels, write_group);
}

template <bool kAccumulate, typename View>
void read_views(const ConcatView<View>& source, Run run, float scale, RowMatrix destination) {
  for (const View& view : source.views) {
    const Range channels = get_local_channels(view, source.channels);
    if (channels.empty()) continue;
    read_view<kAccumulate>(view, channels, run, scale,
                           destination.get_submatrix(0, source.get_channel_offset(view)));
  }
}

template <typename View>
void write_views(RowMatrix source, Run run, const ConcatView<View>& destination, PartialSums sums) {
  for (const View& view : destination.views) {
    const Range channels = get_local_channels(view, destination.channels);
    if (channels.empty()) continue;
    write_view(source.get_submatrix(0, destination.get_channel_offset(view)), run, view, channels,
               sums);
  }
}

}  // namespace

int get_lane_count_simd() { return kLaneCount; }

void read_input_rows(const InputTensors& source, Run run, RowMatrix destination) {
  read_views<false>(source, run, 1, destination);
}

void read_grad_output_rows(const GradOutputTensor& source, Run run, RowMatrix destination) {
  read_views<false>(source, run, 1, destination);
}

void add_scaled_input_rows(const InputTensors& source, Run run, float scale,
                           RowMatrix destination) {
  read_views<true>(source, run, scale, destination);
}

void add_scaled_grad_output_rows(const GradOutputTensor& source, Run run, float scale,
                                 RowMatrix destination) {
  read_views<true>(source, run, scale, destination);
}

void write_output_rows(RowMatrix source, Run run, const OutputTensor& destination,
                       PartialSums sums) {
  write_views(source, run, destination, sums);
}

void write_grad_input_rows(RowMatrix source, Run run, const GradInputTensors& destination,
                           PartialSums sums) {
  write_views(source, run, destination, sums);
}

void add_scaled_array_simd(const float* source, float scale, int64_t float_count,
                           float* destination) {
  for (int64_t i = 0; i < float_count; i += kLaneCount) {
    const LaneMask mask(float_count - i);
    mask.store_lanes(
        hn::MulAdd(mask.load_lanes(source + i), broadcast(scale), mask.load_lanes(destination + i)),
        destination + i);
  }
}

void accumulate_rows_simd(const float* matrix, int64_t row_count, int64_t column_count,
                          float* sums) {
  const auto accumulate_group = [&](ChannelLanes lanes, int64_t c, int64_t first_row,
                                    int group_size) DENOISE_INLINE_LAMBDA {
    Vector sum = get_zero_vector();
    DENOISE_UNROLL
    for (int k = 0; k < group_size; ++k) {
      sum = hn::Add(sum, lanes.mask.load_lanes(matrix + (first_row + k) * column_count + c));
    }
    lanes.mask.store_lanes(hn::Add(sum, lanes.mask.load_lanes(sums + c)), sums + c);
  };
  for_each_pixel_group({0, row_count}, {0, column_count}, accumulate_group);
}

}  // namespace denoise::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace denoise::kernels::cpu {

HWY_EXPORT(get_lane_count_simd);
HWY_EXPORT(read_input_rows);
HWY_EXPORT(read_grad_output_rows);
HWY_EXPORT(add_scaled_input_rows);
HWY_EXPORT(add_scaled_grad_output_rows);
HWY_EXPORT(write_output_rows);
HWY_EXPORT(write_grad_input_rows);
HWY_EXPORT(add_scaled_array_simd);
HWY_EXPORT(accumulate_rows_simd);

int get_lane_count() { return HWY_DYNAMIC_DISPATCH(get_lane_count_simd)(); }

void read_rows(const InputTensors& source, Run run, RowMatrix destination) {
  HWY_DYNAMIC_DISPATCH(read_input_rows)(source, run, destination);
}

void read_rows(const GradOutputTensor& source, Run run, RowMatrix destination) {
  HWY_DYNAMIC_DISPATCH(read_grad_output_rows)(source, run, destination);
}

void add_scaled_rows(const InputTensors& source, Run run, float scale, RowMatrix destination) {
  HWY_DYNAMIC_DISPATCH(add_scaled_input_rows)(source, run, scale, destination);
}

void add_scaled_rows(const GradOutputTensor& source, Run run, float scale, RowMatrix destination) {
  HWY_DYNAMIC_DISPATCH(add_scaled_grad_output_rows)(source, run, scale, destination);
}

void write_rows(RowMatrix source, Run run, const OutputTensor& destination, PartialSums sums) {
  HWY_DYNAMIC_DISPATCH(write_output_rows)(source, run, destination, sums);
}

void write_rows(RowMatrix source, Run run, const GradInputTensors& destination, PartialSums sums) {
  HWY_DYNAMIC_DISPATCH(write_grad_input_rows)(source, run, destination, sums);
}

void add_scaled_array(const float* source, float scale, int64_t float_count, float* destination) {
  HWY_DYNAMIC_DISPATCH(add_scaled_array_simd)(source, scale, float_count, destination);
}

void accumulate_rows(const float* matrix, int64_t row_count, int64_t column_count, float* sums) {
  HWY_DYNAMIC_DISPATCH(accumulate_rows_simd)(matrix, row_count, column_count, sums);
}

}  // namespace denoise::kernels::cpu
#endif
