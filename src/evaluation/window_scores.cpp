#include "evaluation/window_scores.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "io/slice_reader.h"
#include "metrics/image_quality.h"
#include "metrics/vif.h"

namespace denoise::evaluation {
namespace {

/// Calls `score_image(image, target, image_scores)` for the input and the output, after applying
/// `map_value` to the pixels of both images.
template <typename MapFunction, typename ScoreFunction>
void score_mapped_images(const SliceImages& images, SliceScores& scores,
                         const MapFunction& map_value, const ScoreFunction& score_image) {
  const auto map_pixel = [&](float pixel) { return static_cast<float>(map_value(pixel)); };
  std::vector<float> target(images.target.size());
  std::vector<float> image(target.size());
  std::ranges::transform(images.target, target.begin(), map_pixel);
  for (const auto& [source, image_scores] :
       {std::pair{images.input, &scores.input}, {images.output, &scores.output}}) {
    std::ranges::transform(source, image.begin(), map_pixel);
    score_image(image, target, *image_scores);
  }
}

}  // namespace

void compute_window_scores(const SliceImages& images, ValueWindow window, SliceScores& scores) {
  score_mapped_images(
      images, scores,
      [window](double value) {
        return std::clamp((value - window.low) / (window.high - window.low), 0.0, 1.0);
      },
      [&](std::span<const float> image, std::span<const float> target, ImageScores& image_scores) {
        const metrics::ImageQuality quality =
            metrics::compute_image_quality(image, target, images.extent, metrics::DataRange::kUnit)
                .value();
        image_scores.window_psnr = quality.psnr;
        image_scores.window_ssim = quality.ssim;
      });
}

void compute_vif_scores(const SliceImages& images, const std::optional<data::HuScale>& hu_scale,
                        SliceScores& scores) {
  const Extent extent = images.extent;
  const int channel_count = io::count_channels(images.target, extent);
  score_mapped_images(
      images, scores,
      [&hu_scale](double value) {
        return hu_scale ? std::clamp(hu_scale->to_hu(value), -1024.0, 1900.0) : 255 * value;
      },
      [&](std::span<const float> image, std::span<const float> target, ImageScores& image_scores) {
        image_scores.vif = 0;
        image_scores.target_reference_vif = 0;
        for (int channel = 0; channel < channel_count; ++channel) {
          const metrics::VifScores vif =
              metrics::compute_vif(io::get_channel(image, extent, channel),
                                   io::get_channel(target, extent, channel), extent);
          image_scores.vif += vif.image_reference / channel_count;
          image_scores.target_reference_vif += vif.target_reference / channel_count;
        }
      });
}

}  // namespace denoise::evaluation
