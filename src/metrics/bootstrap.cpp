#include "metrics/bootstrap.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/random.h"

namespace denoise::metrics {
namespace {

struct MeanEstimate {
  double mean = 0;
  double standard_error = 0;
};

/// The standard error is the jackknife's, which accounts for clusters of unequal size.
MeanEstimate estimate_mean(std::span<const Cluster> clusters) {
  double sum = 0;
  int64_t observation_count = 0;
  for (const Cluster& cluster : clusters) {
    sum += cluster.sum;
    observation_count += cluster.observation_count;
  }
  const double mean = sum / static_cast<double>(observation_count);
  double squared_deviation_sum = 0;
  for (const Cluster& cluster : clusters) {
    const double deviation =
        (sum - cluster.sum) / static_cast<double>(observation_count - cluster.observation_count) -
        mean;
    squared_deviation_sum += deviation * deviation;
  }
  return {mean, std::sqrt(squared_deviation_sum * (1 - 1 / static_cast<double>(clusters.size())))};
}

}  // namespace

std::optional<ConfidenceInterval> compute_confidence_interval(std::span<const Cluster> clusters,
                                                              uint64_t seed, int resample_count) {
  constexpr double kRoundingError = 1e-9;
  const int cluster_count = static_cast<int>(clusters.size());
  if (cluster_count < kMinClusterCount) return std::nullopt;
  const auto [mean, standard_error] = estimate_mean(clusters);
  if (standard_error <= kRoundingError * std::abs(mean)) return ConfidenceInterval{mean, mean};

  Random random{seed};
  std::vector<Cluster> resample(cluster_count);
  std::vector<double> t_magnitudes(resample_count);
  for (double& t_magnitude : t_magnitudes) {
    for (Cluster& cluster : resample) cluster = clusters[random.sample_int(0, cluster_count - 1)];
    const MeanEstimate estimate = estimate_mean(resample);
    t_magnitude = estimate.standard_error > kRoundingError * standard_error
                      ? std::abs(estimate.mean - mean) / estimate.standard_error
                      : INFINITY;
  }
  const auto quantile = t_magnitudes.begin() + (resample_count + 1) * 95 / 100 - 1;
  std::ranges::nth_element(t_magnitudes, quantile);
  if (std::isinf(*quantile)) return std::nullopt;
  return ConfidenceInterval{mean - *quantile * standard_error, mean + *quantile * standard_error};
}

}  // namespace denoise::metrics
