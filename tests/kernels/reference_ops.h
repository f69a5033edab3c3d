#pragma once

// Float64 reference implementations of the operations that kernels/kernel.h specifies.

#include <cmath>
#include <vector>

#include "kernels/kernel.h"

namespace denoise::kernels::testing {

/// A zero-initialized dense tensor [slice_count, height, width, channel_count].
struct ReferenceTensor {
  ReferenceTensor(int batch_size, Extent slice_extent, int tensor_channel_count)
      : slice_count(batch_size),
        extent(slice_extent),
        channel_count(tensor_channel_count),
        values(slice_count * extent.get_pixel_count() * channel_count) {}

  [[nodiscard]] size_t get_offset(int slice_index, int y, int x) const {
    return ((static_cast<size_t>(slice_index) * extent.height + y) * extent.width + x) *
           channel_count;
  }
  double* get_pixel(int slice_index, int y, int x) {
    return &values[get_offset(slice_index, y, x)];
  }
  [[nodiscard]] const double* get_pixel(int slice_index, int y, int x) const {
    return &values[get_offset(slice_index, y, x)];
  }

  /// Calls `visit(slice_index, y, x)`.
  template <typename Visitor>
  void for_each_pixel(const Visitor& visit) const {
    for (int slice_index = 0; slice_index < slice_count; ++slice_index) {
      for (int y = 0; y < extent.height; ++y) {
        for (int x = 0; x < extent.width; ++x) visit(slice_index, y, x);
      }
    }
  }

  int slice_count;
  Extent extent;
  int channel_count;
  std::vector<double> values;
};

/// The output y of an operation without its bias, and the gradients of sum(dy * y).
struct LinearOpResult {
  ReferenceTensor y;
  ReferenceTensor dz;
  std::vector<double> weight_gradient;
};

inline void apply_convolution(const graph::ops::Conv& conv, const std::vector<float>& weight,
                              const ReferenceTensor& z, const ReferenceTensor& dy,
                              LinearOpResult& result) {
  const int tap_count = conv.kernel_size * conv.kernel_size;
  dy.for_each_pixel([&](int slice_index, int y, int x) {
    for (int tap_index = 0; tap_index < tap_count; ++tap_index) {
      const int row = y * conv.stride + tap_index / conv.kernel_size * conv.dilation - conv.padding;
      const int column =
          x * conv.stride + tap_index % conv.kernel_size * conv.dilation - conv.padding;
      if (row < 0 || row >= z.extent.height || column < 0 || column >= z.extent.width) continue;
      const double* input = z.get_pixel(slice_index, row, column);
      double* dz = result.dz.get_pixel(slice_index, row, column);
      for (int output_channel = 0; output_channel < dy.channel_count; ++output_channel) {
        const double gradient = dy.get_pixel(slice_index, y, x)[output_channel];
        double sum = 0;
        for (int c = 0; c < z.channel_count; ++c) {
          const int weight_index = (output_channel * z.channel_count + c) * tap_count + tap_index;
          sum += weight[weight_index] * input[c];
          dz[c] += weight[weight_index] * gradient;
          result.weight_gradient[weight_index] += gradient * input[c];
        }
        result.y.get_pixel(slice_index, y, x)[output_channel] += sum;
      }
    }
  });
}

/// Implements concatenation, addition and upsampling: bilinear interpolation that adds input
/// channel c to output channel c modulo the output channel count.
inline void apply_resampling(const ReferenceTensor& z, const ReferenceTensor& dy,
                             LinearOpResult& result) {
  const auto to_input_coordinate = [](int output_index, int input_length, int output_length) {
    return output_length > 1
               ? static_cast<double>(output_index) * (input_length - 1) / (output_length - 1)
               : 0;
  };
  dy.for_each_pixel([&](int slice_index, int y, int x) {
    const double input_y = to_input_coordinate(y, z.extent.height, dy.extent.height);
    const double input_x = to_input_coordinate(x, z.extent.width, dy.extent.width);
    for (int row = static_cast<int>(input_y); row <= std::ceil(input_y); ++row) {
      for (int column = static_cast<int>(input_x); column <= std::ceil(input_x); ++column) {
        const double weight = (1 - std::abs(row - input_y)) * (1 - std::abs(column - input_x));
        for (int c = 0; c < z.channel_count; ++c) {
          result.y.get_pixel(slice_index, y, x)[c % dy.channel_count] +=
              weight * z.get_pixel(slice_index, row, column)[c];
          result.dz.get_pixel(slice_index, row, column)[c] +=
              weight * dy.get_pixel(slice_index, y, x)[c % dy.channel_count];
        }
      }
    }
  });
}

/// `z` is the concatenation of the activated inputs, and `dy` is the output gradient.
inline LinearOpResult apply_linear_op(const KernelSpec& spec, const std::vector<float>& weight,
                                      const ReferenceTensor& z, const ReferenceTensor& dy) {
  LinearOpResult result{{dy.slice_count, dy.extent, dy.channel_count},
                        {z.slice_count, z.extent, z.channel_count},
                        std::vector<double>(weight.size())};
  if (spec.is_convolution()) {
    apply_convolution(spec.get_conv(), weight, z, dy, result);
  } else {
    apply_resampling(z, dy, result);
  }
  return result;
}

}  // namespace denoise::kernels::testing
