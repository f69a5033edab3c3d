#include "data/patients/name_tokens.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "core/text.h"

namespace denoise::data {
namespace {

bool is_digit(unsigned char character) { return std::isdigit(character) != 0; }
bool is_letter(unsigned char character) {
  return character >= 0x80 || std::isalpha(character) != 0;
}

}  // namespace

std::vector<std::string> tokenize_name(std::string_view name) {
  std::vector<std::string> tokens;
  while (!name.empty()) {
    const bool is_number = is_digit(name.front());
    const auto length =
        std::ranges::find_if_not(name, is_number ? is_digit : is_letter) - name.begin();
    std::string_view token = name.substr(0, length);
    name.remove_prefix(std::max<size_t>(length, 1));
    while (token.size() > 1 && token.front() == '0') token.remove_prefix(1);
    if (!token.empty()) tokens.push_back(to_lowercase(token));
  }
  return tokens;
}

bool is_number_token(std::string_view token) { return !token.empty() && is_digit(token.front()); }

std::string join_tokens(const std::vector<std::string>& tokens) {
  std::string key;
  for (const std::string& token : tokens) key += token + ' ';
  return key;
}

bool has_file_extension(const std::string& name) {
  const std::string extension = std::filesystem::path(name).extension().string();
  return extension.size() > 1 && extension.size() <= 5 && is_letter(extension[1]);
}

}  // namespace denoise::data
