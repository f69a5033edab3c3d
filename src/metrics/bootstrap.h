#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace denoise::metrics {

/// Fewer clusters have too few distinct resamples to determine a 95% interval.
inline constexpr int kMinClusterCount = 5;

/// Correlated observations, such as the slices of one patient.
struct Cluster {
  double sum = 0;
  int64_t observation_count = 0;  // at least 1
};

struct ConfidenceInterval {
  double low = 0;
  double high = 0;
};

/// Returns a 95% confidence interval for the mean of all observations, from a symmetric bootstrap-t
/// that resamples clusters. Unlike percentile intervals, it keeps its coverage with few clusters.
///
/// Returns nullopt for fewer than kMinClusterCount clusters, and if so many have the same mean that
/// the interval is unbounded. A pure function of its arguments. Thread-safe.
std::optional<ConfidenceInterval> compute_confidence_interval(std::span<const Cluster> clusters,
                                                              uint64_t seed = 0,
                                                              int resample_count = 9999);

}  // namespace denoise::metrics
