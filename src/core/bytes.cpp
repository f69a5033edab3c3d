#include "core/bytes.h"

#include <spdlog/fmt/fmt.h>

#include <cctype>
#include <charconv>
#include <cmath>

namespace denoise {
namespace {

/// Returns the number of bytes in a lowercase unit such as "gib".
std::optional<double> parse_unit(std::string_view unit) {
  if (unit == "b" || unit == "byte" || unit == "bytes") return 1;
  if (unit.empty()) return std::nullopt;
  const size_t prefix_index = std::string_view("kmgt").find(unit.front());
  if (prefix_index == std::string_view::npos) return std::nullopt;
  const std::string_view suffix = unit.substr(1);
  if (suffix == "b") return std::pow(1000.0, prefix_index + 1);
  if (suffix.empty() || suffix == "i" || suffix == "ib") return std::pow(1024.0, prefix_index + 1);
  return std::nullopt;
}

}  // namespace

std::optional<Bytes> parse_bytes(std::string_view text) {
  double number = 0;
  const auto [number_end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{}) return std::nullopt;
  std::string unit;
  for (const unsigned char character : text.substr(number_end - text.data())) {
    if (character != ' ') unit += static_cast<char>(std::tolower(character));
  }
  const std::optional<double> unit_bytes = parse_unit(unit);
  if (!unit_bytes) return std::nullopt;
  const double size_bytes = number * *unit_bytes;
  if (!std::isfinite(size_bytes) || size_bytes < 0 || size_bytes > 0x1p62) return std::nullopt;
  return std::llround(size_bytes);
}

std::string format_bytes(Bytes size_bytes) {
  const auto convert_to_unit = [size_bytes](Bytes unit_bytes) {
    return static_cast<double>(size_bytes) / static_cast<double>(unit_bytes);
  };
  if (size_bytes >= kGiB) return fmt::format("{:.2f} GiB", convert_to_unit(kGiB));
  if (size_bytes >= kMiB) return fmt::format("{:.1f} MiB", convert_to_unit(kMiB));
  if (size_bytes >= kKiB) return fmt::format("{:.1f} KiB", convert_to_unit(kKiB));
  return fmt::format("{} B", size_bytes);
}

}  // namespace denoise
