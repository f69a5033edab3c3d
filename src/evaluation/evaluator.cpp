#include "evaluation/evaluator.h"

#include <algorithm>
#include <cmath>

#include "data/split/slice_fingerprints.h"
#include "io/slice_reader.h"
#include "metrics/image_quality.h"
#include "platform/parallel.h"

namespace denoise::evaluation {
namespace {

/// The maximum minus the minimum over the central half of each axis, of one channel. The border is
/// excluded because zero padding makes it nonconstant even if the network ignores its input.
float compute_central_range(std::span<const float> image, Extent extent) {
  const int64_t border_width = extent.width / 4;
  float minimum = INFINITY;
  float maximum = -INFINITY;
  for (int64_t row = extent.height / 4; row < extent.height - extent.height / 4; ++row) {
    for (const float pixel :
         image.subspan(row * extent.width + border_width, extent.width - 2 * border_width)) {
      minimum = std::min(minimum, pixel);
      maximum = std::max(maximum, pixel);
    }
  }
  return maximum - minimum;
}

float compute_max_central_range(std::span<const float> image, Extent extent) {
  float max_range = compute_central_range(image, extent);
  for (int channel = 1; channel < io::count_channels(image, extent); ++channel) {
    max_range =
        std::max(max_range, compute_central_range(io::get_channel(image, extent, channel), extent));
  }
  return max_range;
}

/// Returns false, and leaves `scores` unchanged, if `target` is constant.
bool compute_slice_range_scores(std::span<const float> image, std::span<const float> target,
                                Extent extent, ImageScores& scores) {
  const auto quality = metrics::compute_image_quality(image, target, extent);
  if (!quality) return false;
  scores.psnr = quality->psnr;
  scores.ssim = quality->ssim;
  return true;
}

void compute_unit_range_scores(std::span<const float> image, std::span<const float> target,
                               Extent extent, ImageScores& scores) {
  const auto quality =
      metrics::compute_image_quality(image, target, extent, metrics::DataRange::kUnit);
  if (!quality) return;
  scores.unit_range_psnr = quality->psnr;
  scores.unit_range_ssim = quality->ssim;
}

void compute_errors(std::span<const float> image, std::span<const float> target, double error_scale,
                    ImageScores& scores) {
  double error_sum = 0;
  double squared_error_sum = 0;
  for (size_t index = 0; index < image.size(); ++index) {
    const double error = image[index] - target[index];
    error_sum += error;
    squared_error_sum += error * error;
  }
  const auto pixel_count = static_cast<double>(image.size());
  scores.rmse = error_scale * std::sqrt(squared_error_sum / pixel_count);
  scores.mean_error = error_scale * error_sum / pixel_count;
}

}  // namespace

void score_slice(const SliceImages& images, const EvaluatorOptions& options, SliceScores& scores) {
  const auto [extent, input, output, target] = images;
  scores.has_constant_target = !compute_slice_range_scores(output, target, extent, scores.output);
  if (options.metric_set == MetricSet::kValidation) {
    scores.input.psnr = metrics::compute_psnr(input, target).value_or(NAN);
  } else {
    compute_slice_range_scores(input, target, extent, scores.input);
    compute_unit_range_scores(input, target, extent, scores.input);
    compute_unit_range_scores(output, target, extent, scores.output);
    compute_errors(input, target, options.error_scale, scores.input);
    compute_errors(output, target, options.error_scale, scores.output);
  }

  // Constant slices have equal fingerprints in unrelated data sets.
  scores.is_training_slice =
      options.training_fingerprints != nullptr && !scores.has_constant_target &&
      options.training_fingerprints->contains(data::compute_slice_fingerprint(target));
  scores.is_output_finite =
      std::ranges::all_of(output, [](float pixel) { return std::isfinite(pixel); });
  const float signal_range =
      std::min(compute_max_central_range(input, extent), compute_max_central_range(target, extent));
  if (signal_range > 0) {
    scores.is_output_constant = compute_max_central_range(output, extent) <= 1e-6F * signal_range;
  }
}

void Evaluator::add_batch(const ImageBatch& batch) {
  const int64_t element_count = batch.channel_count * batch.extent.get_pixel_count();
  const int64_t slice_count = std::ssize(batch.targets) / element_count;
  const int64_t first_index = std::ssize(scores_);
  scores_.resize(first_index + slice_count);
  platform::parallel_for(static_cast<int>(slice_count), [&](int index) {
    const auto get_slice = [&](std::span<const float> images) {
      return images.subspan(index * element_count, element_count);
    };
    score_slice(
        {batch.extent, get_slice(batch.inputs), get_slice(batch.outputs), get_slice(batch.targets)},
        options_, scores_[first_index + index]);
  });
}

}  // namespace denoise::evaluation
