#pragma once

// Vectorized arithmetic on scratch memory, for normalization and pooling.

#include <cstdint>

namespace denoise::kernels::cpu {

/// Dense matrices [row_count, column_count] with one row per pixel, and a vector [column_count].
struct CenteredRows {
  int64_t row_count = 0;
  int64_t column_count = 0;
  float* z = nullptr;
  const float* center = nullptr;  // v = z - center
  const float* dy = nullptr;      // null is equivalent to zeros
};

enum Moment : uint8_t { kSumOfV, kSumOfSquaredV, kSumOfDy, kSumOfDyTimesV, kMomentCount };

/// Adds the column sums of `rows` to `moments` [kMomentCount, column_count].
void accumulate_moments(const CenteredRows& rows, float* moments);

/// Replaces z with v * `v_factor` + dy * `dy_factor` + `offset`, with per-column coefficients.
void apply_linear_map(const CenteredRows& rows, const float* v_factor, const float* dy_factor,
                      const float* offset);

/// Computes the elementwise maximum in place. NaN is larger than any number, as in PyTorch.
void update_maxima(const float* values, int64_t float_count, float* maxima);

/// Where `values` attains `maxima`, moves the element of `dy` to `values`, and leaves zero in `dy`.
/// Zeroes all other elements of `values`.
void route_gradient(const float* maxima, int64_t float_count, float* dy, float* values);

}  // namespace denoise::kernels::cpu
