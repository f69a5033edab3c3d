#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace denoise {

/// Converts ASCII letters to lowercase, and copies all other bytes.
std::string to_lowercase(std::string_view text);

/// Parses a finite number such as "3", "+0.5", ".5" or "1e-3". Returns nullopt for other `text`.
std::optional<double> parse_number(std::string_view text);

}  // namespace denoise
