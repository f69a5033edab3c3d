#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "io/element_type.h"

// Packs and unpacks the samples in a row of a TIFF or PNG image, which need not be byte-aligned.
// The caller guarantees that `row` contains every addressed sample. All functions are thread-safe.
namespace denoise::io {

struct SampleType {
  NumberKind kind = NumberKind::kUnsigned;
  int bit_depth = 8;           // 1 to 64; 16, 32 or 64 for floats
  bool is_big_endian = false;  // unaligned samples always start at the most significant bit

  bool operator==(const SampleType&) const = default;
};

/// Converts the `values.size()` samples `first_index`, `first_index + stride`, ... of `row`.
void unpack_samples(SampleType type, const std::byte* row, int64_t first_index, int64_t stride,
                    std::span<float> values);

/// The inverse of unpack_samples. Preserves the other samples; rounds and saturates integers.
void pack_samples(SampleType type, std::byte* row, int64_t first_index, int64_t stride,
                  std::span<const float> values);

/// Replaces each value with the result of packing and unpacking it.
void quantize_samples(SampleType type, std::span<float> values);

/// The index of the entry of `levels` that is nearest to `value`; the lowest index on a tie.
int find_nearest_level(std::span<const float> levels, float value);

}  // namespace denoise::io
