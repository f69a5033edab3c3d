#include "engine/tile_batch_norm.h"

#include <ATen/ops/from_blob.h>

#include <algorithm>

#include "kernels/libtorch/kernel.h"
#include "planner/training_plan.h"

namespace denoise::engine {
namespace {

at::Tensor view_device_array(const void* data, at::IntArrayRef shape, at::ScalarType dtype,
                             c10::Device device) {
  return at::from_blob(const_cast<void*>(data), shape, at::TensorOptions(device).dtype(dtype));
}

/// Calls `function(view_strip)` for strips that partition `region`, which bounds the temporaries.
/// `view_strip(data)` returns rows x columns x channels of a tensor with the tile's layout.
void for_each_strip(Rect region, const graph::Placement& placement, int channel_count,
                    graph::DType dtype, c10::Device device, const auto& function) {
  const auto [tile_origin, tile_extent] = placement.output;
  const int64_t max_pixel_count =
      std::max<int64_t>(1, planner::kTileStripElementCount / channel_count);
  const int64_t strip_width = std::clamp<int64_t>(region.extent.width, 1, max_pixel_count);
  const int64_t strip_height = max_pixel_count / strip_width;
  for (int64_t y = 0; y < region.extent.height; y += strip_height) {
    for (int64_t x = 0; x < region.extent.width; x += strip_width) {
      function([&](const void* data) {
        return view_device_array(data, {tile_extent.height, tile_extent.width, channel_count},
                                 kernels::libtorch::to_scalar_type(dtype), device)
            .narrow(0, region.origin.y - tile_origin.y + y,
                    std::min(strip_height, region.extent.height - y))
            .narrow(1, region.origin.x - tile_origin.x + x,
                    std::min(strip_width, region.extent.width - x));
      });
    }
  }
}

}  // namespace

void accumulate_interior_sums(const kernels::BatchNormArgs& batch_norm, const void* y,
                              graph::DType dtype, const graph::Placement& placement,
                              c10::Device device) {
  const int channel_count = batch_norm.channel_count;
  const at::Tensor sums =
      view_device_array(batch_norm.sums, {2, channel_count}, at::kDouble, device);
  for_each_strip(placement.interior, placement, channel_count, dtype, device,
                 [&](const auto& view_strip) {
                   const at::Tensor values = view_strip(y).to(at::kDouble).flatten(0, 1);
                   sums.select(0, 0).add_(values.sum(0));
                   sums.select(0, 1).add_(values.square_().sum(0));
                 });
}

void cancel_halo_statistics_gradient(const kernels::BatchNormArgs& batch_norm, const void* y,
                                     void* gradient, graph::DType dtype,
                                     const graph::Placement& placement, c10::Device device) {
  const int channel_count = batch_norm.channel_count;
  // All three coefficients are proportional to the BatchNorm weight, so they are zero together.
  const auto divide_by_gradient_factor = [&](const float* coefficients) {
    return view_device_array(coefficients, {channel_count}, at::kFloat, device)
        .div(view_device_array(batch_norm.gradient_factor, {channel_count}, at::kFloat, device))
        .nan_to_num_(0, 0, 0);
  };
  const at::Tensor y_factor = divide_by_gradient_factor(batch_norm.y_factor);
  const at::Tensor offset = divide_by_gradient_factor(batch_norm.offset);

  const auto [output_origin, output_extent] = placement.output;
  const auto [interior_origin, interior_extent] = placement.interior;
  const int top_height = interior_origin.y - output_origin.y;
  const int left_width = interior_origin.x - output_origin.x;
  const Offset interior_end{interior_origin.y + interior_extent.height,
                            interior_origin.x + interior_extent.width};
  for (const Rect halo_region :
       {Rect{output_origin, {top_height, output_extent.width}},
        Rect{{interior_end.y, output_origin.x},
             {output_extent.height - top_height - interior_extent.height, output_extent.width}},
        Rect{{interior_origin.y, output_origin.x}, {interior_extent.height, left_width}},
        Rect{{interior_origin.y, interior_end.x},
             {interior_extent.height, output_extent.width - left_width - interior_extent.width}}}) {
    for_each_strip(halo_region, placement, channel_count, dtype, device,
                   [&](const auto& view_strip) {
                     view_strip(gradient).sub_(offset.addcmul(view_strip(y), y_factor));
                   });
  }
}

}  // namespace denoise::engine
