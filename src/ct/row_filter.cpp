#include "ct/row_filter.h"

#include <algorithm>
#include <numbers>

#include "ct/geometry.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ct/row_filter.cpp"
#include <hwy/foreach_target.h>  // must precede highway.h
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace denoise::ct::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Each lane transforms two sinogram rows, as the real and imaginary parts of one signal, so the FFT
// needs no shuffles. An FFT point is stored as two vectors: real parts, then imaginary parts.
constexpr hn::CappedTag<float, RowFilter::kMaxLaneCount> kFloatTag;
constexpr int64_t kLaneCount = hn::MaxLanes(kFloatTag);
constexpr int64_t kPointStride = 2 * kLaneCount;
using Vector = hn::Vec<decltype(kFloatTag)>;

/// Convolves `kPointCount` points in place: a decimation-in-frequency stage, a recursive
/// convolution of both halves, and the inverse stage. The depth-first order is cache-friendly and
/// needs no bit-reversal permutation.
template <int64_t kPointCount>
void convolve_points(float* points, const std::complex<float>* twiddles,
                     const float* frequency_response) {
  if constexpr (kPointCount == 1) {
    for (float* component : {points, points + kLaneCount}) {
      hn::Store(hn::Mul(hn::Load(kFloatTag, component), hn::Set(kFloatTag, *frequency_response)),
                kFloatTag, component);
    }
  } else {
    constexpr int64_t kHalfCount = kPointCount / 2;
    // The butterfly inputs are a = `low` and b = `high`; w is the twiddle factor.
    const auto for_each_butterfly = [&](auto apply_butterfly) HWY_ATTR {
      for (int64_t k = 0; k < kHalfCount; ++k) {
        float* low = points + k * kPointStride;
        float* high = low + kHalfCount * kPointStride;
        const std::complex<float> twiddle = twiddles[k * (RowFilter::kFftSize / kPointCount)];
        apply_butterfly(low, high, hn::Load(kFloatTag, low), hn::Load(kFloatTag, low + kLaneCount),
                        hn::Load(kFloatTag, high), hn::Load(kFloatTag, high + kLaneCount),
                        hn::Set(kFloatTag, twiddle.real()), hn::Set(kFloatTag, twiddle.imag()));
      }
    };
    for_each_butterfly([](float* low, float* high, Vector a_real, Vector a_imag, Vector b_real,
                          Vector b_imag, Vector w_real, Vector w_imag) HWY_ATTR {
      const Vector difference_real = hn::Sub(a_real, b_real);
      const Vector difference_imag = hn::Sub(a_imag, b_imag);
      hn::Store(hn::Add(a_real, b_real), kFloatTag, low);
      hn::Store(hn::Add(a_imag, b_imag), kFloatTag, low + kLaneCount);
      hn::Store(hn::NegMulAdd(difference_imag, w_imag, hn::Mul(difference_real, w_real)), kFloatTag,
                high);
      hn::Store(hn::MulAdd(difference_real, w_imag, hn::Mul(difference_imag, w_real)), kFloatTag,
                high + kLaneCount);
    });
    convolve_points<kHalfCount>(points, twiddles, frequency_response);
    convolve_points<kHalfCount>(points + kHalfCount * kPointStride, twiddles,
                                frequency_response + kHalfCount);
    for_each_butterfly([](float* low, float* high, Vector a_real, Vector a_imag, Vector b_real,
                          Vector b_imag, Vector w_real, Vector w_imag) HWY_ATTR {
      const Vector product_real = hn::MulAdd(b_imag, w_imag, hn::Mul(b_real, w_real));
      const Vector product_imag = hn::NegMulAdd(b_real, w_imag, hn::Mul(b_imag, w_real));
      hn::Store(hn::Add(a_real, product_real), kFloatTag, low);
      hn::Store(hn::Add(a_imag, product_imag), kFloatTag, low + kLaneCount);
      hn::Store(hn::Sub(a_real, product_real), kFloatTag, high);
      hn::Store(hn::Sub(a_imag, product_imag), kFloatTag, high + kLaneCount);
    });
  }
}

void filter_rows(const float* sinogram, float* filtered, int64_t row_stride, float* points,
                 const std::complex<float>* twiddles, const float* frequency_response) {
  // Rows 2n and 2n + 1 are paired at every vector width, so rounding is independent of the width.
  const auto get_offset = [](int64_t row_index) {
    return row_index % 2 * kLaneCount + row_index / 2;
  };
  for (int64_t first_row_index = 0; first_row_index < kAngleCount;
       first_row_index += kPointStride) {
    const int64_t row_count = std::min(kPointStride, kAngleCount - first_row_index);
    std::fill_n(points, RowFilter::kFftSize * kPointStride, 0.0F);
    for (int64_t row_index = 0; row_index < row_count; ++row_index) {
      const float* bins = sinogram + (first_row_index + row_index) * kBinCount;
      for (int64_t bin_index = 0; bin_index < kBinCount; ++bin_index) {
        points[bin_index * kPointStride + get_offset(row_index)] = bins[bin_index];
      }
    }
    convolve_points<RowFilter::kFftSize>(points, twiddles, frequency_response);
    for (int64_t row_index = 0; row_index < row_count; ++row_index) {
      float* bins = filtered + (first_row_index + row_index) * row_stride;
      for (int64_t bin_index = 0; bin_index < kBinCount; ++bin_index) {
        bins[bin_index] = points[bin_index * kPointStride + get_offset(row_index)];
      }
    }
  }
}

}  // namespace
}  // namespace denoise::ct::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace denoise::ct {

HWY_EXPORT(filter_rows);

RowFilter::RowFilter(std::span<const double> taps) : frequency_response_(kFftSize) {
  std::vector<std::complex<double>> roots_of_unity(kFftSize);
  for (int k = 0; k < kFftSize; ++k) {
    roots_of_unity[k] = std::polar(1.0, -2 * std::numbers::pi * k / kFftSize);
  }
  twiddles_.assign(roots_of_unity.begin(), roots_of_unity.begin() + kFftSize / 2);

  for (int index = 0; index < kFftSize; ++index) {
    int frequency = 0;  // `index` with its bits reversed
    for (int bit = 1; bit < kFftSize; bit *= 2) frequency = 2 * frequency + index / bit % 2;
    double gain = 0;
    for (int lag = 0; lag < kFftSize; ++lag) {
      gain +=
          taps[std::min(lag, kFftSize - lag)] * roots_of_unity[frequency * lag % kFftSize].real();
    }
    frequency_response_[index] = static_cast<float>(gain / kFftSize);
  }
}

void RowFilter::filter_sinogram(std::span<const float> sinogram, std::span<float> filtered,
                                int row_stride, std::span<float> workspace) const {
  HWY_DYNAMIC_DISPATCH(filter_rows)
  (sinogram.data(), filtered.data(), row_stride, workspace.data(), twiddles_.data(),
   frequency_response_.data());
}

}  // namespace denoise::ct
#endif
