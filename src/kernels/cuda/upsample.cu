// Bilinear upsampling with aligned corners, with one thread per element.

#include <algorithm>

#include "kernels/cuda/common.cuh"

namespace denoise::kernels::cuda {
namespace {

/// One axis of the interpolation. The origins locate a tile within the full image.
struct InterpolationAxis {
  int input_length;
  int output_length;
  int input_origin;
  int output_origin;
  int64_t numerator;  // input pixels per `denominator` output pixels
  int64_t denominator;

  /// Returns the input index at or before `output_index`, and the distance from it in `fraction`.
  __device__ int find_lower_input(int output_index, float& fraction) const {
    const int64_t position = (output_index + output_origin) * numerator;
    fraction = static_cast<float>(position % denominator) / denominator;
    return static_cast<int>(position / denominator) - input_origin;
  }

  __device__ float compute_weight(int output_index, int input_index) const {
    float fraction = 0;
    const int lower_index = find_lower_input(output_index, fraction);
    return input_index == lower_index       ? 1 - fraction
           : input_index == lower_index + 1 ? fraction
                                            : 0;
  }

  /// Returns the first index of the range of outputs that may depend on `input_index`, and sets
  /// `end`.
  __device__ int find_output_range(int input_index, int& end) const {
    end = numerator == 0 ? output_length
                         : static_cast<int>(min((input_index + 1) * denominator / numerator + 1,
                                                int64_t{output_length}));
    return numerator == 0 ? 0 : static_cast<int>(max(input_index - 1, 0) * denominator / numerator);
  }
};

struct UpsampleArgs {
  int slice_count;
  TensorSpec spec;
  InterpolationAxis y_axis;
  InterpolationAxis x_axis;
};

struct ElementPosition {
  int64_t slice_index;
  int y;
  int x;
  int channel;
};

__device__ ElementPosition compute_thread_position(int height, int width, int channel_count) {
  const int64_t pixel_index = get_global_thread_index() / channel_count;
  return {pixel_index / width / height, static_cast<int>(pixel_index / width % height),
          static_cast<int>(pixel_index % width),
          static_cast<int>(get_global_thread_index() % channel_count)};
}

__global__ void upsample_forward(UpsampleArgs args, const void* z, void* y) {
  const ElementPosition position = compute_thread_position(
      args.y_axis.output_length, args.x_axis.output_length, args.spec.channel_count);
  if (position.slice_index >= args.slice_count) return;
  float y_fraction = 0;
  float x_fraction = 0;
  const int top = args.y_axis.find_lower_input(position.y, y_fraction);
  const int left = args.x_axis.find_lower_input(position.x, x_fraction);
  const auto interpolate_row = [&](int row) {
    const int64_t row_offset =
        (position.slice_index * args.y_axis.input_length + min(row, args.y_axis.input_length - 1)) *
        args.x_axis.input_length;
    const auto load_column = [&](int column) {
      const int64_t pixel_index = row_offset + min(column, args.x_axis.input_length - 1);
      return load_element(z, args.spec.dtype,
                          pixel_index * args.spec.channel_count + position.channel);
    };
    return (1 - x_fraction) * load_column(left) + x_fraction * load_column(left + 1);
  };
  store_element(y, args.spec.dtype, get_global_thread_index(),
                (1 - y_fraction) * interpolate_row(top) + y_fraction * interpolate_row(top + 1));
}

/// Each input element gathers from the outputs that depend on it. This requires no atomics, so the
/// result is deterministic.
__global__ void upsample_backward(UpsampleArgs args, const void* dy, void* dz) {
  const ElementPosition position = compute_thread_position(
      args.y_axis.input_length, args.x_axis.input_length, args.spec.channel_count);
  if (position.slice_index >= args.slice_count) return;
  int y_end = 0;
  int x_end = 0;
  const int x_begin = args.x_axis.find_output_range(position.x, x_end);
  float sum = 0;
  for (int y = args.y_axis.find_output_range(position.y, y_end); y < y_end; ++y) {
    const float y_weight = args.y_axis.compute_weight(y, position.y);
    for (int x = x_begin; x < x_end && y_weight != 0; ++x) {
      const int64_t pixel_index =
          (position.slice_index * args.y_axis.output_length + y) * args.x_axis.output_length + x;
      sum += y_weight * args.x_axis.compute_weight(x, position.x) *
             load_element(dy, args.spec.dtype,
                          pixel_index * args.spec.channel_count + position.channel);
    }
  }
  store_element(dz, args.spec.dtype, get_global_thread_index(), sum);
}

UpsampleArgs make_upsample_args(const Geometry& geometry, TensorSpec spec) {
  return {geometry.slice_count,
          spec,
          {geometry.input.height, geometry.output.height, geometry.input_origin.y,
           geometry.output_origin.y, geometry.full_input.height - 1,
           std::max(geometry.full_output.height - 1, 1)},
          {geometry.input.width, geometry.output.width, geometry.input_origin.x,
           geometry.output_origin.x, geometry.full_input.width - 1,
           std::max(geometry.full_output.width - 1, 1)}};
}

}  // namespace

void launch_upsample(cudaStream_t stream, const Geometry& geometry, TensorSpec spec, const void* z,
                     void* y) {
  const unsigned block_count = compute_block_count(
      geometry.slice_count * geometry.output.get_pixel_count() * spec.channel_count);
  upsample_forward<<<block_count, kThreadsPerBlock, 0, stream>>>(make_upsample_args(geometry, spec),
                                                                 z, y);
  check_cuda(cudaGetLastError());
}

void launch_upsample_backward(cudaStream_t stream, const Geometry& geometry, TensorSpec spec,
                              const void* dy, void* dz) {
  const unsigned block_count = compute_block_count(
      geometry.slice_count * geometry.input.get_pixel_count() * spec.channel_count);
  upsample_backward<<<block_count, kThreadsPerBlock, 0, stream>>>(
      make_upsample_args(geometry, spec), dy, dz);
  check_cuda(cudaGetLastError());
}

}  // namespace denoise::kernels::cuda
