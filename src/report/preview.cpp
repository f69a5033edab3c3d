#include "report/preview.h"

#include <algorithm>

#include "ct/geometry.h"
#include "io/slice_reader.h"
#include "training/footprint.h"

namespace denoise::report {

Preview create_preview(const std::string& label, Extent extent, std::span<const float> input,
                       std::span<const float> output, std::span<const float> target) {
  const Rect region = io::compute_center_crop(extent, training::kPreviewSize);
  const auto crop_image = [&](std::span<const float> image) {
    Panel panel;
    if (image.empty()) return panel;
    panel.pixels.resize(training::count_preview_channels(io::count_channels(image, extent)) *
                        region.extent.get_pixel_count());
    io::copy_region(image, extent, region, panel.pixels);
    return panel;
  };
  return {label + (region.extent == extent ? "" : ", center crop"), region.extent,
          crop_image(input), crop_image(output), crop_image(target)};
}

EncodedSlice encode_preview(const Preview& preview, bool is_hounsfield) {
  constexpr double kQuantizationLevelCount = 4096;
  const bool has_target = !preview.target.pixels.empty();
  const auto [min_value, max_value] =
      std::ranges::minmax((has_target ? preview.target : preview.input).pixels);
  const float value_range = max_value > min_value ? max_value - min_value : 1;
  const double offset = is_hounsfield ? ct::normalize_hu(0) : min_value;
  const double scale = is_hounsfield ? ct::kValuePerHu : value_range / kQuantizationLevelCount;
  return {.label = preview.label,
          .extent = preview.extent,
          .offset = is_hounsfield ? 0 : offset,
          .scale = is_hounsfield ? 1 : scale,
          .input_psnr = preview.input.caption,
          .output_psnr = preview.output.caption,
          .input = encode_pixels(preview.input.pixels, offset, scale),
          .output = encode_pixels(preview.output.pixels, offset, scale),
          .target = has_target ? encode_pixels(preview.target.pixels, offset, scale) : ""};
}

}  // namespace denoise::report
