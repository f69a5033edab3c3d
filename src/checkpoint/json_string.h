#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "core/utf8.h"

// Lossless JSON encoding of byte strings, such as paths, which need not be valid UTF-8.
namespace denoise::checkpoint {

inline constexpr const char* kLatin1Key = "latin1";

/// Returns a JSON string if `bytes` is valid UTF-8, and otherwise {"latin1": TEXT}.
inline nlohmann::ordered_json encode_string(const std::string& bytes) {
  if (is_utf8(bytes)) return bytes;
  return {{kLatin1Key, convert_latin1_to_utf8(bytes)}};
}

/// The inverse of encode_string(). Throws nlohmann::json::exception for any other `json`.
inline std::string decode_string(const nlohmann::ordered_json& json) {
  return json.is_object() ? convert_utf8_to_latin1(json.at(kLatin1Key).get<std::string>())
                          : json.get<std::string>();
}

}  // namespace denoise::checkpoint
