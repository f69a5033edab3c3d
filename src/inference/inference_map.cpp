#include "inference/inference_map.h"

#include <algorithm>

namespace denoise::inference {
namespace {

constexpr double kAirHu = -1001;
constexpr double kLungHu = -900;

/// The value of a corner block that is constant and below `threshold`, which noise cannot produce.
std::optional<float> find_padding_value(std::span<const float> stored_pixels, Extent extent,
                                        double threshold) {
  constexpr int kBlockSize = 4;
  if (std::min(extent.height, extent.width) < kBlockSize) return std::nullopt;
  for (const int64_t top : {0, extent.height - kBlockSize}) {
    for (const int64_t left : {0, extent.width - kBlockSize}) {
      const float value = stored_pixels[top * extent.width + left];
      int64_t equal_pixel_count = 0;
      for (int64_t row = top; row < top + kBlockSize; ++row) {
        equal_pixel_count +=
            std::ranges::count(stored_pixels.subspan(row * extent.width + left, kBlockSize), value);
      }
      if (value < threshold && equal_pixel_count == kBlockSize * kBlockSize) return value;
    }
  }
  return std::nullopt;
}

}  // namespace

InferenceMap::InferenceMap(const data::ValueMap& value_map, io::StorageType storage_type,
                           const std::optional<ModelDomain>& domain)
    : value_map_(value_map),
      is_ct_(value_map.is_hounsfield() || storage_type == io::StorageType::kHounsfield) {
  if (is_ct_) {
    hu_scale_ = data::HuScale(value_map);
  } else if (domain && domain->units == ModelDomain::kHounsfield) {
    is_ct_ = true;
    hu_scale_ = domain->get_hu_scale();
  }
  if (is_ct_ && domain && domain->minimum >= 0) clip_low_ = 0;
  if (value_map.is_hounsfield() || (is_ct_ && domain && domain->maximum <= 1)) clip_high_ = 1;
}

float InferenceMap::encode_value(double stored_value) const {
  return static_cast<float>(std::clamp(value_map_.normalize(stored_value), clip_low_, clip_high_));
}

void InferenceMap::visit_padding(std::span<const float> stored_pixels, Extent extent,
                                 const auto& visit) const {
  if (!is_ct_) return;
  const data::HuScale stored_scale = hu_scale_.to_stored(value_map_);
  const double max_padding_value = stored_scale.to_value(data::kMaxPaddingHu);
  for (int64_t index = 0; index < extent.get_pixel_count(); ++index) {
    if (stored_pixels[index] <= max_padding_value) visit(index);
  }
  // A padding value such as -1024 also occurs in noisy air. The field of view is convex, so padding
  // is the run of that value at each end of a row.
  const auto padding_value =
      find_padding_value(stored_pixels, extent, stored_scale.to_value(kAirHu));
  if (!padding_value) return;
  for (int64_t row = 0; row < extent.height; ++row) {
    int64_t left_index = row * extent.width;
    int64_t right_index = left_index + extent.width - 1;
    while (left_index <= right_index && stored_pixels[left_index] == *padding_value) {
      visit(left_index++);
    }
    while (right_index > left_index && stored_pixels[right_index] == *padding_value) {
      visit(right_index--);
    }
  }
}

void InferenceMap::encode_input(std::span<const float> stored_pixels, Extent extent,
                                std::span<float> input) const {
  std::ranges::transform(stored_pixels, input.begin(),
                         [this](float value) { return encode_value(value); });
  const float air_value = encode_value(hu_scale_.to_stored(value_map_).to_value(kAirHu));
  visit_padding(stored_pixels, extent, [&](int64_t index) { input[index] = air_value; });
}

void InferenceMap::decode_output(std::span<const float> stored_pixels, Extent extent,
                                 std::span<float> output) const {
  constexpr double kRoundingError = 1e-6;  // of a convolution in fp32: 0.004 HU
  // Below a window that excludes the lungs, the output is saturated, not denoised.
  const bool is_windowed = clip_low_ > hu_scale_.to_value(kLungHu);
  for (size_t index = 0; index < stored_pixels.size(); ++index) {
    const double value = value_map_.normalize(stored_pixels[index]);
    const bool is_retained =
        value < clip_low_ ? is_windowed || std::abs(output[index] - clip_low_) <= kRoundingError
                          : value > clip_high_ || output[index] == static_cast<float>(value);
    output[index] = is_retained ? stored_pixels[index]
                                : static_cast<float>(value_map_.denormalize(output[index]));
  }
  visit_padding(stored_pixels, extent,
                [&](int64_t index) { output[index] = stored_pixels[index]; });
}

double InferenceMap::compute_unclipped_fraction(const data::ImageSample& sample) const {
  const double min_value =
      is_ct_ ? std::max(clip_low_, hu_scale_.to_value(data::kMaxPaddingHu)) : clip_low_;
  return sample.get_fraction(value_map_.denormalize(min_value), value_map_.denormalize(clip_high_));
}

}  // namespace denoise::inference
