#include "io/samples.h"

#include <c10/util/Half.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

namespace denoise::io {
namespace {

/// Calls `visit_run(byte_index, byte_shift, sample_shift, mask)` for each run of the sample's bits
/// that lies within one byte. The shifts are the run's bit positions in the byte and the sample.
template <typename Visitor>
void visit_bit_runs(SampleType type, int64_t sample_index, const Visitor& visit_run) {
  const bool is_little_endian = type.bit_depth % 8 == 0 && !type.is_big_endian;
  for (int visited_bit_count = 0; visited_bit_count < type.bit_depth;) {
    const int64_t bit_offset = sample_index * type.bit_depth + visited_bit_count;
    const int available_bit_count = 8 - static_cast<int>(bit_offset % 8);
    const int run_bit_count = std::min(available_bit_count, type.bit_depth - visited_bit_count);
    visit_run(
        bit_offset / 8, available_bit_count - run_bit_count,
        is_little_endian ? visited_bit_count : type.bit_depth - visited_bit_count - run_bit_count,
        (uint64_t{1} << run_bit_count) - 1);
    visited_bit_count += run_bit_count;
  }
}

uint64_t encode_sample(SampleType type, float value) {
  if (type.kind == NumberKind::kFloat) {
    constexpr float kMaxHalf = 65504;
    if (type.bit_depth == 16) return c10::Half(std::clamp(value, -kMaxHalf, kMaxHalf)).x;
    return type.bit_depth == 32 ? std::bit_cast<uint32_t>(value)
                                : std::bit_cast<uint64_t>(static_cast<double>(value));
  }
  const bool is_signed = type.kind == NumberKind::kSigned;
  const uint64_t max_sample =
      is_signed ? (uint64_t{1} << (type.bit_depth - 1)) - 1 : UINT64_MAX >> (64 - type.bit_depth);
  const double rounded_value = std::isnan(value) ? 0 : std::nearbyint(value);
  if (rounded_value >= static_cast<double>(max_sample)) return max_sample;
  if (rounded_value >= 0) return static_cast<uint64_t>(rounded_value);
  if (!is_signed) return 0;
  return static_cast<int64_t>(std::max(rounded_value, -static_cast<double>(max_sample + 1)));
}

}  // namespace

void unpack_samples(SampleType type, const std::byte* row, int64_t first_index, int64_t stride,
                    std::span<float> values) {
  if (type.bit_depth >= 8 && std::has_single_bit(static_cast<unsigned>(type.bit_depth))) {
    const int sample_bytes = type.bit_depth / 8;
    convert_elements({type.kind, sample_bytes, type.is_big_endian},
                     row + first_index * sample_bytes, stride * sample_bytes, values);
    return;
  }
  const int unused_bit_count = 64 - type.bit_depth;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    uint64_t sample = 0;
    const auto load_run = [&](int64_t byte_index, int byte_shift, int sample_shift, uint64_t mask) {
      sample |= (std::to_integer<uint64_t>(row[byte_index]) >> byte_shift & mask) << sample_shift;
    };
    visit_bit_runs(type, first_index + i * stride, load_run);
    const int64_t sign_extended =
        static_cast<int64_t>(sample << unused_bit_count) >> unused_bit_count;
    values[i] = type.kind == NumberKind::kSigned ? static_cast<float>(sign_extended)
                                                 : static_cast<float>(sample);
  }
}

void pack_samples(SampleType type, std::byte* row, int64_t first_index, int64_t stride,
                  std::span<const float> values) {
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const uint64_t sample = encode_sample(type, values[i]);
    const auto store_run = [&](int64_t byte_index, int byte_shift, int sample_shift,
                               uint64_t mask) {
      row[byte_index] = (row[byte_index] & ~static_cast<std::byte>(mask << byte_shift)) |
                        static_cast<std::byte>((sample >> sample_shift & mask) << byte_shift);
    };
    visit_bit_runs(type, first_index + i * stride, store_run);
  }
}

void quantize_samples(SampleType type, std::span<float> values) {
  std::vector<std::byte> packed_samples(ceil_div(std::ssize(values) * type.bit_depth, 8));
  pack_samples(type, packed_samples.data(), 0, 1, values);
  unpack_samples(type, packed_samples.data(), 0, 1, values);
}

int find_nearest_level(std::span<const float> levels, float value) {
  const auto compute_distance = [value](float level) { return std::abs(level - value); };
  return static_cast<int>(std::ranges::min_element(levels, {}, compute_distance) - levels.begin());
}

}  // namespace denoise::io
