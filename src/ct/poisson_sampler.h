#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "core/random.h"

namespace denoise::ct {

/// Samples Poisson variates in a few nanoseconds, even if the mean changes with each call.
///
/// A sum of independent Poisson variates is Poisson distributed. The mean is therefore decomposed
/// into three base-64 digits, with weights 64, 1 and 1/64, and a remainder. Each digit value has an
/// alias table, and the remainder is sampled by inversion. The only error is the rounding of the
/// table probabilities to 2^-32. Immutable, and therefore thread-safe.
class PoissonSampler {
 public:
  static constexpr uint32_t kRadix = 64;
  static constexpr float kMeanLimit = (kRadix + 1) * kRadix;  // exclusive bound on `mean`
  static constexpr int kCountLimit = 5120;                    // exclusive bound on the samples

  /// The first call builds the tables (0.5 MiB).
  static const PoissonSampler& get_instance();

  /// Requires 0 <= `mean` < kMeanLimit.
  uint32_t sample_count(float mean, Random& random) const {
    // Both `scaled_mean` and `remainder` are exact, because kRadix is a power of two.
    const float scaled_mean = mean * kRadix;
    const auto digits = static_cast<uint32_t>(scaled_mean);
    const float remainder = (scaled_mean - static_cast<float>(digits)) / kRadix;
    const uint64_t first_bits = random();
    const uint64_t second_bits = random();
    return sample_table(coarse_tables_[digits / (kRadix * kRadix)], first_bits >> 32U) +
           sample_table(middle_tables_[digits / kRadix % kRadix], first_bits) +
           sample_table(fine_tables_[digits % kRadix], second_bits >> 32U) +
           invert_cdf(remainder, static_cast<uint32_t>(second_bits) * 0x1p-32);
  }

 private:
  /// One equiprobable bucket of an alias table. It yields counts[1] with probability
  /// `threshold` / 2^32, and otherwise the alias counts[0].
  struct Bucket {
    uint32_t threshold;
    std::array<uint16_t, 2> counts;
  };

  /// A range of `buckets_`.
  struct AliasTable {
    uint32_t first_index;
    uint32_t size;
  };

  PoissonSampler();
  AliasTable add_table(double mean);

  [[nodiscard]] uint32_t sample_table(AliasTable table, uint32_t random_bits) const {
    const uint64_t position = uint64_t{random_bits} * table.size;  // 32.32 fixed point
    const Bucket& bucket = buckets_[table.first_index + (position >> 32U)];
    return bucket.counts[static_cast<uint32_t>(position) < bucket.threshold ? 1 : 0];
  }

  static uint32_t invert_cdf(double mean, double uniform_sample) {
    if (uniform_sample < 1 - mean) [[likely]] {  // 1 - mean <= exp(-mean) = P(0)
      return 0;
    }
    uint32_t count = 0;
    double probability = std::exp(-mean);
    while (uniform_sample >= probability) {
      uniform_sample -= probability;
      probability *= mean / ++count;
    }
    return count;
  }

  std::vector<Bucket> buckets_;
  std::array<AliasTable, kRadix + 1> coarse_tables_{};
  std::array<AliasTable, kRadix> middle_tables_{};
  std::array<AliasTable, kRadix> fine_tables_{};
};

}  // namespace denoise::ct
