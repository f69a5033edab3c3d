#include "core/text.h"

#include <cctype>
#include <charconv>
#include <cmath>

namespace denoise {

std::string to_lowercase(std::string_view text) {
  std::string result;
  for (const unsigned char character : text) result += static_cast<char>(std::tolower(character));
  return result;
}

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool is_fully_parsed = error == std::errc{} && end == text.data() + text.size();
  return is_fully_parsed && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

}  // namespace denoise
