#include "kernels/cpu/winograd_tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/winograd_tiles.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/winograd_transforms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace denoise::kernels::cpu::HWY_NAMESPACE {
namespace {

/// The tensor region that `height` rows of a run of pixels cover, with bounds-checked access.
struct RunRegion {
  HWY_INLINE RunRegion(const TensorLayout& layout, Run run, int height)
      : valid_columns(find_in_bounds_steps(run.x, run.step, run.length, layout.extent.width)),
        start_offset(layout.get_offset(run.slice_index, run.y, run.x)),
        y_stride(run.step * layout.row_stride),
        x_stride(int64_t{run.step} * layout.channel_count) {
    const Range valid_rows = find_in_bounds_steps(run.y, run.step, height, layout.extent.height);
    valid_row_mask = (1U << valid_rows.end) - (1U << valid_rows.begin);
  }

  /// Bit i of the result is set if pixel (i, j) is in bounds.
  HWY_INLINE unsigned get_row_mask(int64_t j) const {
    return valid_columns.contains(j) ? valid_row_mask : 0;
  }

  template <typename View, int kHeight>
  HWY_INLINE void load_column(const Accessor<View>& accessor, int64_t j,
                              Vector (&column)[kHeight]) const {
    const unsigned row_mask = get_row_mask(j);
    int64_t offset = start_offset + j * x_stride;
    if (HWY_LIKELY(row_mask == (1U << kHeight) - 1)) {
      DENOISE_UNROLL
      for (int i = 0; i < kHeight; ++i, offset += y_stride) column[i] = accessor.load(offset);
      return;
    }
    DENOISE_UNROLL
    for (int i = 0; i < kHeight; ++i, offset += y_stride) {
      column[i] = row_mask & (1U << i) ? accessor.load(offset) : get_zero_vector();
    }
  }

  template <typename View, int kHeight>
  HWY_INLINE void store_column(Accessor<View>& accessor, int64_t j,
                               const Vector (&column)[kHeight]) const {
    int64_t offset = start_offset + j * x_stride;
    DENOISE_UNROLL
    for (int i = 0; i < kHeight; ++i, offset += y_stride) {
      if (HWY_LIKELY(valid_row_mask & (1U << i))) accessor.store(offset, column[i]);
    }
  }

  Range valid_columns;
  int64_t start_offset, y_stride, x_stride;
  unsigned valid_row_mask;
};

template <int kVectorCount>
HWY_INLINE void load_vectors(const float* source, int64_t stride, Vector (&vectors)[kVectorCount]) {
  DENOISE_UNROLL
  for (int i = 0; i < kVectorCount; ++i) vectors[i] = load_vector(source + i * stride);
}

template <int kVectorCount>
HWY_INLINE void store_vectors(const Vector (&vectors)[kVectorCount], float* destination,
                              int64_t stride) {
  DENOISE_UNROLL
  for (int i = 0; i < kVectorCount; ++i) store_vector(vectors[i], destination + i * stride);
}

/// Transforms `kPixelCount` pixels to kPointCount points: B^T for a window, and V for a tile.
template <int kPixelCount, int kPointCount>
HWY_INLINE void transform_pixels(const Vector (&pixels)[kPixelCount],
                                 Vector (&points)[kPointCount]) {
  if constexpr (kPixelCount == kPointCount) {
    apply_data_transform(pixels, points);
  } else {
    apply_vandermonde(pixels, points);
  }
}

template <typename View, int kPixelCount, int kPointCount>
void read_columns(const ConcatView<View>& source, Run run, TileBuffer destination) {
  // `view` is a copy, so that the compiler need not reload it after each store.
  for (View view : source.views) {  // NOLINT(performance-for-range-copy)
    const Range channels = get_local_channels(view, source.channels);
    const RunRegion region(view.layout, run, kPixelCount);
    float* column = destination.data + source.get_channel_offset(view);
    for (int j = 0; j < run.length; ++j, column += destination.row_stride) {
      for_each_channel_vector(channels, [&](ChannelLanes lanes, int64_t c) DENOISE_INLINE_LAMBDA {
        Vector pixels[kPixelCount];
        Vector points[kPointCount];
        region.load_column(Accessor<View>(view, lanes), j, pixels);
        transform_pixels(pixels, points);
        store_vectors(points, column + c, destination.point_stride);
      });
    }
  }
}

template <typename View, int kPixelCount, int kPointCount, bool kAccumulateSums = true>
void write_columns(TileBuffer source, Run run, const ConcatView<View>& destination,
                   PartialSums sums) {
  for (View view : destination.views) {  // NOLINT(performance-for-range-copy)
    const Range channels = get_local_channels(view, destination.channels);
    const RunRegion region(view.layout, run, kPixelCount);
    for (int64_t j = region.valid_columns.begin; j < region.valid_columns.end; ++j) {
      const float* column = source.get_subbuffer(j, destination.get_channel_offset(view)).data;
      for_each_channel_vector(channels, [&](ChannelLanes lanes, int64_t c) DENOISE_INLINE_LAMBDA {
        Vector points[kPointCount];
        Vector pixels[kPixelCount];
        load_vectors(column + c, source.point_stride, points);
        apply_transposed_vandermonde(points, pixels);
        Accessor<View> accessor(view, lanes);
        region.store_column(accessor, j, pixels);
        if constexpr (kAccumulateSums) {
          accessor.accumulator.flush(
              sums, view.layout.concat_channels.begin + lanes.first_channel_index, lanes.mask);
        }
      });
    }
  }
}

template <int kPixelCount, int kPointCount>
void write_output_columns(TileBuffer source, Run run, const OutputTensor& destination,
                          PartialSums sums) {
  if (destination.views.front().needs_sums) {
    write_columns<OutputView, kPixelCount, kPointCount, true>(source, run, destination, sums);
  } else {
    write_columns<OutputView, kPixelCount, kPointCount, false>(source, run, destination, sums);
  }
}

template <int kTileWidth, int kPixelCount, int kPointCount>
void transform_rows(RowMatrix source, int64_t tile_count, int64_t channel_count,
                    TileBuffer destination) {
  for (int64_t tile_index = 0; tile_index < tile_count; ++tile_index) {
    for (int64_t c = 0; c < channel_count; c += kLaneCount) {
      Vector pixels[kPixelCount];
      Vector points[kPointCount];
      load_vectors(source.get_submatrix(tile_index * kTileWidth, c).data, source.row_stride,
                   pixels);
      transform_pixels(pixels, points);
      store_vectors(points, destination.get_subbuffer(tile_index, c).data,
                    destination.point_stride);
    }
  }
}

template <int kTileWidth, int kPointCount>
void inverse_transform_rows(TileBuffer source, int64_t tile_count, int64_t channel_count,
                            RowMatrix destination) {
  for (int64_t tile_index = 0; tile_index < tile_count; ++tile_index) {
    for (int64_t c = 0; c < channel_count; c += kLaneCount) {
      Vector points[kPointCount];
      Vector pixels[kTileWidth];
      load_vectors(source.get_subbuffer(tile_index, c).data, source.point_stride, points);
      apply_transposed_vandermonde(points, pixels);
      store_vectors(pixels, destination.get_submatrix(tile_index * kTileWidth, c).data,
                    destination.row_stride);
    }
  }
}

/// Separable transforms with kWindowHeight x kWindowWidth points.
template <int kKernelSize, int kWindowHeight, int kWindowWidth>
struct SeparableTransforms {
  static constexpr int kTileHeight = kWindowHeight - kKernelSize + 1;
  static constexpr int kTileWidth = kWindowWidth - kKernelSize + 1;

  static HWY_INLINE void apply_scales(int row_index, Vector (&points)[kWindowWidth]) {
    DENOISE_UNROLL
    for (int j = 0; j < kWindowWidth; ++j) {
      points[j] =
          hn::Mul(points[j], broadcast(kInterpolationPoints<kWindowHeight>.scales[row_index] *
                                       kInterpolationPoints<kWindowWidth>.scales[j]));
    }
  }

  static void transform_filters(const float* filters, int64_t filter_count,
                                TileBuffer destination) {
    HWY_ALIGN float first_pass_result[kWindowHeight][kKernelSize][kLaneCount];
    Vector taps[kKernelSize];
    for (int64_t c = 0; c < filter_count; c += kLaneCount) {
      for (int j = 0; j < kKernelSize; ++j) {
        Vector points[kWindowHeight];
        load_vectors(filters + j * filter_count + c, kKernelSize * filter_count, taps);
        apply_vandermonde(taps, points);
        store_vectors(points, first_pass_result[0][j], kKernelSize * kLaneCount);
      }
      for (int i = 0; i < kWindowHeight; ++i) {
        Vector points[kWindowWidth];
        load_vectors(first_pass_result[i][0], kLaneCount, taps);
        apply_vandermonde(taps, points);
        apply_scales(i, points);
        store_vectors(points, destination.get_matrix(i * kWindowWidth) + c,
                      destination.point_stride);
      }
    }
  }

  static void accumulate_filter_gradients(TileBuffer source, int64_t filter_count,
                                          float* filter_gradients) {
    HWY_ALIGN float first_pass_result[kWindowHeight][kKernelSize][kLaneCount];
    Vector taps[kKernelSize];
    for (int64_t c = 0; c < filter_count; c += kLaneCount) {
      for (int i = 0; i < kWindowHeight; ++i) {
        Vector points[kWindowWidth];
        load_vectors(source.get_matrix(i * kWindowWidth) + c, source.point_stride, points);
        apply_scales(i, points);
        apply_transposed_vandermonde(points, taps);
        store_vectors(taps, first_pass_result[i][0], kLaneCount);
      }
      for (int j = 0; j < kKernelSize; ++j) {
        Vector points[kWindowHeight];
        load_vectors(first_pass_result[0][j], kKernelSize * kLaneCount, points);
        apply_transposed_vandermonde(points, taps);
        DENOISE_UNROLL
        for (int i = 0; i < kKernelSize; ++i) {
          float* gradient = filter_gradients + (i * kKernelSize + j) * filter_count + c;
          store_vector(hn::Add(load_vector(gradient), taps[i]), gradient);
        }
      }
    }
  }

  static TileTransforms get_function_table() {
    return {{kTileHeight, kTileWidth},
            {kWindowHeight, kWindowWidth},
            &read_columns<InputView, kWindowHeight, kWindowHeight>,
            &read_columns<GradOutputView, kWindowHeight, kWindowHeight>,
            &read_columns<InputView, kTileHeight, kWindowHeight>,
            &write_output_columns<kTileHeight, kWindowHeight>,
            &write_columns<GradInputView, kTileHeight, kWindowHeight>,
            &transform_rows<kTileWidth, kWindowWidth, kWindowWidth>,
            &transform_rows<kTileWidth, kTileWidth, kWindowWidth>,
            &inverse_transform_rows<kTileWidth, kWindowWidth>,
            &transform_filters,
            &accumulate_filter_gradients};
  }
};

}  // namespace

TileTransforms get_tile_transforms_simd(int kernel_size, bool use_large_tiles) {
  if (kernel_size == 3) {
    return use_large_tiles ? SeparableTransforms<3, 8, 8>::get_function_table()
                           : SeparableTransforms<3, 6, 6>::get_function_table();
  }
  return use_large_tiles ? SeparableTransforms<5, 10, 8>::get_function_table()
                         : SeparableTransforms<5, 8, 8>::get_function_table();
}

}  // namespace denoise::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace denoise::kernels::cpu {

HWY_EXPORT(get_tile_transforms_simd);

TileTransforms get_tile_transforms(int kernel_size, bool use_large_tiles) {
  return HWY_DYNAMIC_DISPATCH(get_tile_transforms_simd)(kernel_size, use_large_tiles);
}

}  // namespace denoise::kernels::cpu
#endif
