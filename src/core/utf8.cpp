#include "core/utf8.h"

#include <array>
#include <bit>
#include <cstdint>

namespace denoise {

bool is_utf8(std::string_view bytes) {
  constexpr std::array<uint32_t, 5> kMinCodePointByLength{0, 0, 0x80, 0x800, 0x10000};
  while (!bytes.empty()) {
    const auto lead_byte = static_cast<uint8_t>(bytes.front());
    const size_t sequence_length = lead_byte < 0x80 ? 1 : std::countl_one(lead_byte);
    if (lead_byte >= 0x80) {
      if (sequence_length < 2 || sequence_length > 4 || sequence_length > bytes.size())
        return false;
      uint32_t code_point = lead_byte & (0x7FU >> sequence_length);
      for (const uint8_t byte : bytes.substr(1, sequence_length - 1)) {
        if ((byte & 0xC0U) != 0x80) return false;
        code_point = code_point << 6U | (byte & 0x3FU);
      }
      const bool is_surrogate = code_point >= 0xD800 && code_point <= 0xDFFF;
      if (code_point < kMinCodePointByLength.at(sequence_length) || code_point > 0x10FFFF ||
          is_surrogate) {
        return false;
      }
    }
    bytes.remove_prefix(sequence_length);
  }
  return true;
}

std::string convert_latin1_to_utf8(std::string_view bytes) {
  std::string text;
  for (const uint8_t byte : bytes) {
    if (byte >= 0x80) text += static_cast<char>(0xC0U | byte >> 6U);
    text += static_cast<char>(byte >= 0x80 ? byte & 0xBFU : byte);
  }
  return text;
}

std::string convert_utf8_to_latin1(std::string_view text) {
  std::string bytes;
  for (const uint8_t byte : text) {
    if ((byte & 0xC0U) == 0x80 && !bytes.empty()) {
      bytes.back() = static_cast<char>(static_cast<uint8_t>(bytes.back()) << 6U | (byte & 0x3FU));
    } else {
      bytes += static_cast<char>(byte);
    }
  }
  return bytes;
}

}  // namespace denoise
