#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace denoise {

/// A size or an offset in bytes.
using Bytes = int64_t;

inline constexpr Bytes kKiB = 1024;
inline constexpr Bytes kMiB = 1024 * kKiB;
inline constexpr Bytes kGiB = 1024 * kMiB;

/// Parses sizes such as "8GiB", "8 GB", "1.5 gib", "512M" and "0 bytes". GB is 10^9 bytes; GiB and
/// G are 2^30. Returns nullopt if `text` is malformed or has no unit.
std::optional<Bytes> parse_bytes(std::string_view text);

/// Formats a size with a binary unit: "31.23 GiB", "226.3 MiB", "12 B".
std::string format_bytes(Bytes size_bytes);

/// Requires `dividend` >= 0 and `divisor` > 0.
constexpr int64_t ceil_div(int64_t dividend, int64_t divisor) {
  return (dividend + divisor - 1) / divisor;
}

/// Returns the smallest multiple of `alignment` that is at least `value`.
constexpr int64_t round_up(int64_t value, int64_t alignment) {
  return ceil_div(value, alignment) * alignment;
}

}  // namespace denoise
