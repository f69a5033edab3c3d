#include "evaluation/noise_scores.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

#include "io/slice_reader.h"

namespace denoise::evaluation {
namespace {

/// Air is excluded, because scanners clip its noise.
constexpr double kMaxSoftTissueMagnitudeHu = 200;

/// Sums over the flat patches of all channels of one image.
struct PatchStatistics {
  metrics::NoisePowerSpectrum spectrum;
  double mean_sum = 0;
  double variance_sum = 0;

  /// `target` may be empty.
  void add_channel(std::span<const float> image, std::span<const float> target, Extent extent,
                   std::span<const Rect> patches) {
    std::vector<float> error(target.size());
    if (!target.empty()) {
      std::ranges::transform(image, target, error.begin(), std::minus());
      image = error;
    }
    spectrum.add_patches(image, extent, patches);
    const auto patch_count = static_cast<double>(patches.size());
    mean_sum += patch_count * metrics::compute_patch_mean(image, extent, patches);
    variance_sum +=
        patch_count * std::pow(metrics::estimate_noise_stddev(image, extent, patches), 2);
  }
};

}  // namespace

NoiseSpectra measure_noise(const SliceImages& images, const std::optional<data::HuScale>& hu_scale,
                           double stored_scale, SliceScores& scores) {
  const Extent extent = images.extent;
  const metrics::MeanRange mean_range =
      hu_scale ? metrics::MeanRange{hu_scale->to_value(-kMaxSoftTissueMagnitudeHu),
                                    hu_scale->to_value(kMaxSoftTissueMagnitudeHu)}
               : metrics::MeanRange{};
  PatchStatistics input_statistics;
  PatchStatistics output_statistics;
  double patch_count = 0;
  for (int channel = 0; channel < io::count_channels(images.input, extent); ++channel) {
    const auto input = io::get_channel(images.input, extent, channel);
    const auto target =
        images.target.empty() ? images.target : io::get_channel(images.target, extent, channel);
    const std::vector<Rect> patches = metrics::find_flat_patches(input, extent, mean_range);
    if (patches.empty()) continue;
    input_statistics.add_channel(input, target, extent, patches);
    output_statistics.add_channel(io::get_channel(images.output, extent, channel), target, extent,
                                  patches);
    patch_count += static_cast<double>(patches.size());
  }
  if (images.target.empty()) {
    const auto compute_mean = [](std::span<const float> image) {
      return std::accumulate(image.begin(), image.end(), 0.0) / static_cast<double>(image.size());
    };
    scores.output.bias = stored_scale * (compute_mean(images.output) - compute_mean(images.input));
  }
  if (images.target.empty() && patch_count > 0) {
    scores.input.noise_stddev =
        stored_scale * std::sqrt(input_statistics.variance_sum / patch_count);
    scores.output.noise_stddev =
        stored_scale * std::sqrt(output_statistics.variance_sum / patch_count);
    scores.output.flat_bias =
        stored_scale * (output_statistics.mean_sum - input_statistics.mean_sum) / patch_count;
  }
  return {input_statistics.spectrum, output_statistics.spectrum};
}

}  // namespace denoise::evaluation
