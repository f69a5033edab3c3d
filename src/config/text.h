#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace denoise::config {

/// Parses true, yes, on, false, no or off, case-insensitively.
std::optional<bool> parse_boolean(std::string_view text);

/// Returns "a, b or c".
std::string join_alternatives(const std::vector<std::string>& alternatives);

/// Returns "did you mean `a`?" if one of `valid_names` is within two edits of `name`, and
/// otherwise "expected a or b".
std::string format_suggestion(std::string_view name, const std::vector<std::string>& valid_names);

}  // namespace denoise::config
