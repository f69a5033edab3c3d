#pragma once

#include <spdlog/fmt/fmt.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace denoise {

/// Formats a count with a noun that has a regular plural: "1 slice", "3 slices".
inline std::string format_count(int64_t count, std::string_view singular_noun) {
  return fmt::format("{} {}{}", count, singular_noun, count == 1 ? "" : "s");
}

}  // namespace denoise
