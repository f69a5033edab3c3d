#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>

namespace denoise {

/// A SplitMix64 generator, seeded with a key such as {seed, epoch, sample_index}. Its samples are
/// a pure function of the key on every platform, which the standard distributions do not
/// guarantee. Satisfies UniformRandomBitGenerator. Not thread-safe.
class Random {
 public:
  using result_type = uint64_t;

  Random(std::initializer_list<uint64_t> key) {
    for (const uint64_t word : key) state_ = (*this)() ^ word;
  }

  static constexpr uint64_t min() { return 0; }
  static constexpr uint64_t max() { return std::numeric_limits<uint64_t>::max(); }

  uint64_t operator()() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31U);
  }

  /// Returns a uniformly distributed integer in [low, high].
  int sample_int(int low, int high) {
    return low + static_cast<int>((*this)() % static_cast<uint64_t>(high - low + 1));
  }

  /// Returns a uniformly distributed number in [low, high).
  double sample_uniform(double low = 0, double high = 1) {
    return low + (high - low) * static_cast<double>((*this)() >> 11U) * 0x1p-53;
  }

 private:
  uint64_t state_ = 0;
};

}  // namespace denoise
