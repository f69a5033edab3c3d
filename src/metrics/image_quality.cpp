#include "metrics/image_quality.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/error.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "metrics/image_quality.cpp"
#include <hwy/foreach_target.h>  // must precede highway.h
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace denoise::metrics::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kSsimWindowSize = 7;

/// Sums `compute_term(tag, index)` over [begin, end). The remainder uses narrower vectors.
template <size_t kMaxLaneCount = 16, typename TermFunction>
double sum_terms(int64_t begin, int64_t end, const TermFunction& compute_term) {
  const hn::CappedTag<float, kMaxLaneCount> tag;
  const auto lane_count = static_cast<int64_t>(hn::Lanes(tag));
  auto lane_sums = hn::Zero(tag);
  for (; begin + lane_count <= end; begin += lane_count) {
    lane_sums = hn::Add(lane_sums, compute_term(tag, begin));
  }
  const double sum = hn::GetLane(hn::SumOfLanes(tag, lane_sums));
  if constexpr (kMaxLaneCount > 1) {
    return sum + sum_terms<kMaxLaneCount / 4>(begin, end, compute_term);
  }
  return sum;
}

std::pair<float, float> find_min_max(const float* values, int64_t value_count) {
  const hn::ScalableTag<float> tag;
  const auto lane_count = static_cast<int64_t>(hn::Lanes(tag));
  auto lane_minima = hn::Set(tag, values[0]);
  auto lane_maxima = lane_minima;
  int64_t index = 0;
  for (; index + lane_count <= value_count; index += lane_count) {
    lane_minima = hn::Min(lane_minima, hn::LoadU(tag, values + index));
    lane_maxima = hn::Max(lane_maxima, hn::LoadU(tag, values + index));
  }
  float min_value = hn::GetLane(hn::MinOfLanes(tag, lane_minima));
  float max_value = hn::GetLane(hn::MaxOfLanes(tag, lane_maxima));
  for (; index < value_count; ++index) {
    min_value = std::min(min_value, values[index]);
    max_value = std::max(max_value, values[index]);
  }
  return {min_value, max_value};
}

double compute_mse(const float* image, const float* target, int64_t pixel_count) {
  constexpr int64_t kBlockSize = 256;  // bounds the rounding error of single-precision sums
  double sum = 0;
  for (int64_t begin = 0; begin < pixel_count; begin += kBlockSize) {
    const int64_t end = std::min(begin + kBlockSize, pixel_count);
    sum += sum_terms(begin, end, [=](auto tag, int64_t index) HWY_ATTR {
      const auto error = hn::Sub(hn::LoadU(tag, image + index), hn::LoadU(tag, target + index));
      return hn::Mul(error, error);
    });
  }
  return sum / static_cast<double>(pixel_count);
}

/// Computes SSIM from the sum s and the difference d of the images, as
/// (1 - 2 mean(d)^2 / (mean(s)^2 + mean(d)^2 + 2 C1)) (1 - 2 var(d) / (var(s) + var(d) + 2 C2)).
/// Unlike the textbook form, this avoids cancellation in single precision when the images are
/// similar. For the same reason, `midrange` is subtracted from the pixels before squaring.
double compute_mean_ssim(const float* image, const float* target, Extent extent, float range,
                         float midrange) {
  const int64_t width = extent.width;
  std::vector<float> moments(4 * width);  // column sums of s, d, s^2 and d^2 over the window height
  float* const column_sums = moments.data();
  constexpr float kWindowArea = kSsimWindowSize * kSsimWindowSize;

  double ssim_sum = 0;
  for (int64_t top = 0; top + kSsimWindowSize <= extent.height; ++top) {
    sum_terms(0, width, [=](auto tag, int64_t x) HWY_ATTR {
      auto sum_s = hn::Zero(tag);
      auto sum_d = sum_s;
      auto sum_s_squared = sum_s;
      auto sum_d_squared = sum_s;
      for (int64_t y = top; y < top + kSsimWindowSize; ++y) {
        const auto image_value =
            hn::Sub(hn::LoadU(tag, image + y * width + x), hn::Set(tag, midrange));
        const auto target_value =
            hn::Sub(hn::LoadU(tag, target + y * width + x), hn::Set(tag, midrange));
        const auto s = hn::Add(image_value, target_value);
        const auto d = hn::Sub(image_value, target_value);
        sum_s = hn::Add(sum_s, s);
        sum_d = hn::Add(sum_d, d);
        sum_s_squared = hn::MulAdd(s, s, sum_s_squared);
        sum_d_squared = hn::MulAdd(d, d, sum_d_squared);
      }
      hn::StoreU(sum_s, tag, column_sums + x);
      hn::StoreU(sum_d, tag, column_sums + width + x);
      hn::StoreU(sum_s_squared, tag, column_sums + 2 * width + x);
      hn::StoreU(sum_d_squared, tag, column_sums + 3 * width + x);
      return hn::Zero(tag);
    });
    ssim_sum += sum_terms(0, width - kSsimWindowSize + 1, [=](auto tag, int64_t x) HWY_ATTR {
      const auto compute_mean = [&](int64_t moment_index) HWY_ATTR {
        const float* row = column_sums + moment_index * width + x;
        auto sum = hn::LoadU(tag, row);
        for (int64_t n = 1; n < kSsimWindowSize; ++n) sum = hn::Add(sum, hn::LoadU(tag, row + n));
        return hn::Mul(sum, hn::Set(tag, 1 / kWindowArea));
      };
      const auto compute_factor = [&](auto s_term, auto d_term, float stabilizer) HWY_ATTR {
        const auto stabilized_s_term = hn::Add(s_term, hn::Set(tag, 2 * stabilizer));
        return hn::Div(hn::Sub(stabilized_s_term, d_term), hn::Add(stabilized_s_term, d_term));
      };
      const auto mean_s = compute_mean(0);
      const auto mean_d = compute_mean(1);
      const auto uncentered_mean_s = hn::Add(mean_s, hn::Set(tag, 2 * midrange));
      const float c1 = 0.01F * 0.01F * range * range;
      // Scaling C2 is equivalent to applying Bessel's correction to both variances.
      const float c2 = 0.03F * 0.03F * range * range * (kWindowArea - 1) / kWindowArea;
      return hn::Mul(compute_factor(hn::Mul(uncentered_mean_s, uncentered_mean_s),
                                    hn::Mul(mean_d, mean_d), c1),
                     compute_factor(hn::NegMulAdd(mean_s, mean_s, compute_mean(2)),
                                    hn::NegMulAdd(mean_d, mean_d, compute_mean(3)), c2));
    });
  }
  return ssim_sum /
         static_cast<double>((extent.height - kSsimWindowSize + 1) * (width - kSsimWindowSize + 1));
}

/// Skips SSIM if `extent` is null.
std::optional<ImageQuality> compute_metrics(std::span<const float> image,
                                            std::span<const float> target, const Extent* extent,
                                            DataRange data_range) {
  if (extent != nullptr && std::min(extent->height, extent->width) < kSsimWindowSize) {
    throw InputError("SSIM: image size is {1} x {2} pixels, expected at least {0} x {0}",
                     kSsimWindowSize, extent->height, extent->width);
  }
  const auto [min_value, max_value] = find_min_max(target.data(), std::ssize(target));
  const double range = data_range == DataRange::kPerSlice ? double{max_value} - min_value : 1;
  if (range == 0) return std::nullopt;
  ImageQuality quality;
  quality.psnr =
      10 * std::log10(range * range / compute_mse(image.data(), target.data(), std::ssize(target)));
  if (extent != nullptr) {
    const int64_t pixel_count = extent->get_pixel_count();
    const int64_t channel_count = std::ssize(target) / pixel_count;
    for (int64_t offset = 0; offset < std::ssize(target); offset += pixel_count) {
      quality.ssim += compute_mean_ssim(&image[offset], &target[offset], *extent,
                                        static_cast<float>(range), (min_value + max_value) / 2);
    }
    quality.ssim /= static_cast<double>(channel_count);
  }
  return quality;
}

}  // namespace
}  // namespace denoise::metrics::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace denoise::metrics {

HWY_EXPORT(compute_metrics);

std::optional<double> compute_psnr(std::span<const float> image, std::span<const float> target,
                                   DataRange data_range) {
  const auto quality = HWY_DYNAMIC_DISPATCH(compute_metrics)(image, target, nullptr, data_range);
  return quality ? std::optional(quality->psnr) : std::nullopt;
}

std::optional<ImageQuality> compute_image_quality(std::span<const float> image,
                                                  std::span<const float> target, Extent extent,
                                                  DataRange data_range) {
  return HWY_DYNAMIC_DISPATCH(compute_metrics)(image, target, &extent, data_range);
}

}  // namespace denoise::metrics
#endif
