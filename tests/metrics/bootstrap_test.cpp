#include "metrics/bootstrap.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <vector>

#include "core/random.h"

namespace denoise::metrics {
namespace {

TEST(Bootstrap, CoversTrueMeanOfClustersWithUnequalSizes) {
  constexpr int kTrialCount = 2000;
  constexpr double kTrueMean = 0.3;
  for (const int cluster_count : {kMinClusterCount, 10, 30}) {
    Random random{7};
    std::normal_distribution<double> distribution;
    int covered_count = 0;
    for (int trial_index = 0; trial_index < kTrialCount; ++trial_index) {
      std::vector<Cluster> clusters;
      for (int index = 0; index < cluster_count; ++index) {
        const int size = random.sample_int(5, 100);
        const double cluster_mean = kTrueMean + distribution(random);
        clusters.push_back({size * cluster_mean + std::sqrt(size) * distribution(random), size});
      }
      const auto interval = compute_confidence_interval(clusters, trial_index, 199).value();
      covered_count += interval.low <= kTrueMean && kTrueMean <= interval.high ? 1 : 0;
    }
    const double coverage = static_cast<double>(covered_count) / kTrialCount;
    RecordProperty("coverage_" + std::to_string(cluster_count), std::to_string(coverage));
    EXPECT_NEAR(coverage, 0.95, 0.025) << cluster_count << " clusters";
  }
}

TEST(Bootstrap, IsReproducibleAndCenteredOnMeanOfObservations) {
  const std::vector<Cluster> clusters{{1, 1}, {4, 2}, {9, 3}, {-4, 4}, {2, 5}, {9, 6}};
  const ConfidenceInterval interval = compute_confidence_interval(clusters).value();
  EXPECT_NEAR((interval.low + interval.high) / 2, 1, 1e-12);
  EXPECT_EQ(compute_confidence_interval(clusters).value().low, interval.low);
}

TEST(Bootstrap, HandlesDegenerateClusters) {
  std::vector<Cluster> clusters(kMinClusterCount, {0.6, 3});
  EXPECT_DOUBLE_EQ(compute_confidence_interval(clusters).value().low, 0.2);
  clusters.front().sum = 1;
  EXPECT_FALSE(compute_confidence_interval(clusters));  // a third of the resamples are constant
  EXPECT_FALSE(compute_confidence_interval(std::vector<Cluster>{{1, 1}, {2, 1}, {4, 1}, {7, 1}}));
}

}  // namespace
}  // namespace denoise::metrics
