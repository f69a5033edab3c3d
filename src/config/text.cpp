#include "config/text.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/text.h"

namespace denoise::config {
namespace {

/// Returns the Levenshtein distance between `source` and `target`.
size_t compute_edit_distance(std::string_view source, std::string_view target) {
  std::vector<size_t> row(target.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char character : source) {
    size_t diagonal_cost = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t substitution_cost = diagonal_cost + (character == target[i - 1] ? 0 : 1);
      diagonal_cost =
          std::exchange(row[i], std::min({substitution_cost, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::optional<bool> parse_boolean(std::string_view text) {
  const std::string keyword = to_lowercase(text);
  if (keyword == "true" || keyword == "yes" || keyword == "on") return true;
  if (keyword == "false" || keyword == "no" || keyword == "off") return false;
  return std::nullopt;
}

std::string join_alternatives(const std::vector<std::string>& alternatives) {
  std::string text;
  for (size_t index = 0; index < alternatives.size(); ++index) {
    if (index > 0) text += index + 1 < alternatives.size() ? ", " : " or ";
    text += alternatives[index];
  }
  return text;
}

std::string format_suggestion(std::string_view name, const std::vector<std::string>& valid_names) {
  constexpr size_t kMaxEditDistance = 2;
  const std::string lowercase_name = to_lowercase(name);
  const auto compute_distance = [&lowercase_name](const std::string& valid_name) {
    return compute_edit_distance(lowercase_name, valid_name);
  };
  const auto nearest_name = std::ranges::min_element(valid_names, {}, compute_distance);
  if (nearest_name != valid_names.end() && compute_distance(*nearest_name) <= kMaxEditDistance) {
    return "did you mean `" + *nearest_name + "`?";
  }
  return "expected " + join_alternatives(valid_names);
}

}  // namespace denoise::config
