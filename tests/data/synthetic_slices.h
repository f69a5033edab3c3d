#pragma once

#include <cmath>
#include <functional>
#include <numbers>
#include <utility>

#include "core/random.h"
#include "io/slice_reader.h"

namespace denoise::data {

inline constexpr int kSyntheticImageSize = 48;

using PixelFunction = std::function<double(int64_t slice_index, int y, int x)>;

class SyntheticReader final : public io::SliceReader {
 public:
  SyntheticReader(int64_t slice_count, PixelFunction function)
      : slice_count_(slice_count), pixel_function_(std::move(function)) {}

  [[nodiscard]] int64_t get_slice_count() const override { return slice_count_; }
  [[nodiscard]] Extent get_extent() const override {
    return {kSyntheticImageSize, kSyntheticImageSize};
  }
  [[nodiscard]] std::string describe_slice(int64_t index) const override {
    return "slice " + std::to_string(index);
  }
  [[nodiscard]] Bytes get_workspace_bytes(int /*thread_count*/) const override { return 0; }
  [[nodiscard]] Bytes get_index_bytes() const override { return 0; }
  void read_region(int64_t index, const Rect& region, std::span<float> pixels) const override {
    for (int i = 0; i < std::ssize(pixels); ++i) {
      pixels[i] =
          static_cast<float>(pixel_function_(index, region.origin.y + i / region.extent.width,
                                             region.origin.x + i % region.extent.width));
    }
  }

 private:
  int64_t slice_count_;
  PixelFunction pixel_function_;
};

/// Sinusoids whose phase is proportional to `phase_step` times the slice index, like an ordered
/// scan.
inline PixelFunction generate_scan(double phase_step) {
  return [phase_step](int64_t slice_index, int y, int x) {
    const double z = phase_step * static_cast<double>(slice_index);
    return std::sin(0.2 * y + z) + std::sin(0.13 * x - 0.3 * y + 1.7 * z) +
           std::sin(0.3 * x + 0.6 * z);
  };
}

/// Independent slices in [0, 1]: three disks of random position and radius on a background of 0.
inline PixelFunction generate_disks(uint64_t seed) {
  return [seed](int64_t slice_index, int y, int x) {
    Random random{seed, static_cast<uint64_t>(slice_index)};
    double value = 0;
    for (const double contrast : {0.2, 0.3, 0.5}) {
      const double dy = y - random.sample_uniform(10, kSyntheticImageSize - 10);
      const double dx = x - random.sample_uniform(10, kSyntheticImageSize - 10);
      const double radius = random.sample_uniform(7, 14);
      value += dy * dy + dx * dx < radius * radius ? contrast : 0;
    }
    return value;
  };
}

inline PixelFunction add_noise(PixelFunction clean, double stddev, uint64_t seed = 0) {
  return [function = std::move(clean), stddev, seed](int64_t slice_index, int y, int x) {
    Random random{
        seed,
        static_cast<uint64_t>((slice_index * kSyntheticImageSize + y) * kSyntheticImageSize + x),
        1};
    const double radius = std::sqrt(-2 * std::log(1 - random.sample_uniform()));
    return function(slice_index, y, x) +
           stddev * radius * std::cos(random.sample_uniform(0, 2 * std::numbers::pi));
  };
}

}  // namespace denoise::data
