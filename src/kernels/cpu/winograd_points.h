#pragma once

#include <array>

namespace denoise::kernels::cpu {

/// The Lagrange interpolation constants of the Winograd transforms. The kPointCount points are
/// ordered as 0, then +a and -a for each magnitude a, then infinity.
template <int kPointCount>
struct InterpolationPoints {
  static constexpr int kPairCount = kPointCount / 2 - 1;

  constexpr explicit InterpolationPoints(const std::array<double, kPairCount>& magnitudes) {
    const auto full_product = expand_product(magnitudes, -1);
    for (int j = 0; j < kPairCount; ++j) full_polynomial[j] = static_cast<float>(full_product[j]);
    scales[0] = static_cast<float>(1 / full_product[0]);
    scales[kPointCount - 1] = 1;
    for (int pair_index = 0; pair_index < kPairCount; ++pair_index) {
      const auto partial_product = expand_product(magnitudes, pair_index);
      double power = 1;
      double denominator = 0;
      for (int k = 0; k < kPointCount; ++k, power *= magnitudes[pair_index]) {
        powers[pair_index][k] = static_cast<float>(power);
        if (k % 2 == 0 && k > 0) denominator += 2 * power * partial_product[k / 2 - 1];
      }
      for (int j = 0; j < kPairCount; ++j) {
        partial_polynomials[pair_index][j] = static_cast<float>(partial_product[j]);
      }
      scales[2 * pair_index + 1] = scales[2 * pair_index + 2] = static_cast<float>(1 / denominator);
    }
  }

  // Polynomials are stored as coefficients in order of increasing degree.
  float powers[kPairCount][kPointCount]{};  // a^k
  float full_polynomial[kPairCount]{};      // product of (t - a^2) over all pairs; monic
  float partial_polynomials[kPairCount][kPairCount]{};  // the product without pair [i]
  float scales[kPointCount]{};                          // reciprocal Lagrange denominators

 private:
  /// Returns the coefficients of the product of (t - a^2) over all pairs except `excluded_index`.
  static constexpr std::array<double, kPairCount + 1> expand_product(
      const std::array<double, kPairCount>& magnitudes, int excluded_index) {
    std::array<double, kPairCount + 1> coefficients{1};
    for (int pair_index = 0; pair_index < kPairCount; ++pair_index) {
      if (pair_index == excluded_index) continue;
      for (int j = kPairCount; j >= 0; --j) {
        coefficients[j] = (j > 0 ? coefficients[j - 1] : 0) -
                          magnitudes[pair_index] * magnitudes[pair_index] * coefficients[j];
      }
    }
    return coefficients;
  }
};

/// The point sets for kPointCount = 6, 8 and 10, selected to minimize the rounding error.
template <int kPointCount>
inline constexpr InterpolationPoints<kPointCount> kInterpolationPoints = [] {
  if constexpr (kPointCount == 6) {
    return InterpolationPoints<6>({0.625, 1.5});
  } else if constexpr (kPointCount == 8) {
    return InterpolationPoints<8>({1, 2, 0.5});
  } else {
    return InterpolationPoints<10>({1.25, 0.8125, 2.375, 0.40625});
  }
}();

}  // namespace denoise::kernels::cpu
