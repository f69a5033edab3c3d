#include "ct/poisson_sampler.h"

#include <algorithm>
#include <numeric>

namespace denoise::ct {

const PoissonSampler& PoissonSampler::get_instance() {
  static const PoissonSampler sampler;
  return sampler;
}

PoissonSampler::PoissonSampler() {
  for (uint32_t digit = 0; digit <= kRadix; ++digit) {
    coarse_tables_[digit] = add_table(digit * kRadix);
  }
  for (uint32_t digit = 0; digit < kRadix; ++digit) {
    middle_tables_[digit] = add_table(digit);
    fine_tables_[digit] = add_table(static_cast<double>(digit) / kRadix);
  }
}

PoissonSampler::AliasTable PoissonSampler::add_table(double mean) {
  // Probabilities relative to that of the mode. Both tails are truncated at kMinWeight.
  constexpr double kMinWeight = 0x1p-36;
  auto min_count = static_cast<int>(mean);
  std::vector<double> weights{1};
  for (; min_count > 0 && weights.back() > kMinWeight; --min_count) {
    weights.push_back(weights.back() * min_count / mean);
  }
  std::ranges::reverse(weights);
  while (weights.back() > kMinWeight) {
    weights.push_back(weights.back() * mean / static_cast<double>(min_count + weights.size()));
  }

  // Vose's alias method: each underfull bucket is filled from an overfull one.
  const AliasTable table{static_cast<uint32_t>(buckets_.size()),
                         static_cast<uint32_t>(weights.size())};
  const double mean_weight = std::accumulate(weights.begin(), weights.end(), 0.0) / table.size;
  std::vector<uint32_t> underfull_indices;
  std::vector<uint32_t> overfull_indices;
  for (uint32_t bucket_index = 0; bucket_index < table.size; ++bucket_index) {
    const auto count = static_cast<uint16_t>(min_count + bucket_index);
    buckets_.push_back({0, {count, count}});
    weights[bucket_index] /= mean_weight;
    (weights[bucket_index] < 1 ? underfull_indices : overfull_indices).push_back(bucket_index);
  }
  while (!underfull_indices.empty() && !overfull_indices.empty()) {
    const uint32_t bucket_index = underfull_indices.back();
    const uint32_t alias_index = overfull_indices.back();
    underfull_indices.pop_back();
    Bucket& bucket = buckets_[table.first_index + bucket_index];
    bucket.threshold = static_cast<uint32_t>(weights[bucket_index] * 0x1p32);
    bucket.counts[0] = static_cast<uint16_t>(min_count + alias_index);
    weights[alias_index] -= 1 - weights[bucket_index];
    if (weights[alias_index] < 1) {
      overfull_indices.pop_back();
      underfull_indices.push_back(alias_index);
    }
  }
  return table;
}

}  // namespace denoise::ct
