#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace denoise::data {

/// Splits a name into lowercase words and numbers without leading zeros: "Low_017b" yields "low",
/// "17" and "b". Bytes outside ASCII count as letters.
std::vector<std::string> tokenize_name(std::string_view name);

bool is_number_token(std::string_view token);

/// Returns a lookup key: the concatenation of `tokens`, each followed by a space.
std::string join_tokens(const std::vector<std::string>& tokens);

/// Returns true for "a.png" and "a.h5", false for "scan.001" and "1.25mm".
bool has_file_extension(const std::string& name);

}  // namespace denoise::data
