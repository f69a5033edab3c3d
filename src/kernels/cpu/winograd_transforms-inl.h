// One-dimensional Winograd transforms. The output, the input gradient and the weight gradient of a
// convolution are the three partial derivatives of the trilinear form
//
//     sum over i, k of u[i] w[k] d[i + k]
//       = sum over points p of scales[p] (V u)[p] (V w)[p] (B^T d)[p]
//
// where the Vandermonde matrix V evaluates a polynomial at the points of winograd_points.h, and B^T
// is the data transform. All three passes therefore use only B^T, V and V^T.
#if defined(DENOISE_KERNELS_CPU_WINOGRAD_TRANSFORMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef DENOISE_KERNELS_CPU_WINOGRAD_TRANSFORMS_INL_H
#undef DENOISE_KERNELS_CPU_WINOGRAD_TRANSFORMS_INL_H
#else
#define DENOISE_KERNELS_CPU_WINOGRAD_TRANSFORMS_INL_H
#endif

#include "kernels/cpu/simd-inl.h"
#include "kernels/cpu/winograd_points.h"

HWY_BEFORE_NAMESPACE();
namespace denoise::kernels::cpu::HWY_NAMESPACE {

/// Returns `sum` + `factor` * `value`. The branches are eliminated for a constant `factor`.
HWY_INLINE Vector add_scaled_vector(Vector sum, float factor, Vector value) {
  if (factor == 1) return hn::Add(sum, value);
  if (factor == -1) return hn::Sub(sum, value);
  return hn::MulAdd(broadcast(factor), value, sum);
}

/// Applies B^T to kPointCount consecutive pixels.
template <int kPointCount>
HWY_INLINE void apply_data_transform(const Vector (&input)[kPointCount],
                                     Vector (&output)[kPointCount]) {
  constexpr int kPairCount = InterpolationPoints<kPointCount>::kPairCount;
  constexpr const auto& points = kInterpolationPoints<kPointCount>;
  output[0] = input[kPointCount - 2];
  output[kPointCount - 1] = input[kPointCount - 1];
  DENOISE_UNROLL
  for (int j = 0; j < kPairCount; ++j) {
    output[0] = add_scaled_vector(output[0], points.full_polynomial[j], input[2 * j]);
    output[kPointCount - 1] =
        add_scaled_vector(output[kPointCount - 1], points.full_polynomial[j], input[2 * j + 1]);
  }
  DENOISE_UNROLL
  for (int i = 0; i < kPairCount; ++i) {
    Vector even_sum = input[kPointCount - 2];
    Vector odd_sum = input[kPointCount - 3];
    DENOISE_UNROLL
    for (int j = 0; j < kPairCount - 1; ++j) {
      even_sum = add_scaled_vector(even_sum, points.partial_polynomials[i][j], input[2 * j + 2]);
      odd_sum = add_scaled_vector(odd_sum, points.partial_polynomials[i][j], input[2 * j + 1]);
    }
    output[2 * i + 1] = add_scaled_vector(even_sum, points.powers[i][1], odd_sum);
    output[2 * i + 2] = add_scaled_vector(even_sum, -points.powers[i][1], odd_sum);
  }
}

/// Applies V: evaluates the polynomial with the coefficients `input` at the points.
template <int kTermCount, int kPointCount>
HWY_INLINE void apply_vandermonde(const Vector (&input)[kTermCount],
                                  Vector (&output)[kPointCount]) {
  constexpr const auto& points = kInterpolationPoints<kPointCount>;
  output[0] = input[0];
  output[kPointCount - 1] = input[kTermCount - 1];
  DENOISE_UNROLL
  for (int i = 0; i < InterpolationPoints<kPointCount>::kPairCount; ++i) {
    Vector parity_sums[2] = {input[0], input[1]};  // of the even and the odd terms
    DENOISE_UNROLL
    for (int k = 2; k < kTermCount; ++k) {
      parity_sums[k % 2] =
          add_scaled_vector(parity_sums[k % 2], points.powers[i][k - k % 2], input[k]);
    }
    output[2 * i + 1] = add_scaled_vector(parity_sums[0], points.powers[i][1], parity_sums[1]);
    output[2 * i + 2] = add_scaled_vector(parity_sums[0], -points.powers[i][1], parity_sums[1]);
  }
}

/// Applies V^T.
template <int kPointCount, int kTermCount>
HWY_INLINE void apply_transposed_vandermonde(const Vector (&input)[kPointCount],
                                             Vector (&output)[kTermCount]) {
  constexpr const auto& points = kInterpolationPoints<kPointCount>;
  DENOISE_UNROLL
  for (int i = 0; i < InterpolationPoints<kPointCount>::kPairCount; ++i) {
    const Vector parity_sums[2] = {hn::Add(input[2 * i + 1], input[2 * i + 2]),
                                   hn::Sub(input[2 * i + 1], input[2 * i + 2])};
    DENOISE_UNROLL
    for (int k = 0; k < kTermCount; ++k) {
      output[k] = i == 0 ? hn::Mul(broadcast(points.powers[i][k]), parity_sums[k % 2])
                         : add_scaled_vector(output[k], points.powers[i][k], parity_sums[k % 2]);
    }
  }
  output[0] = hn::Add(output[0], input[0]);
  output[kTermCount - 1] = hn::Add(output[kTermCount - 1], input[kPointCount - 1]);
}

}  // namespace denoise::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
