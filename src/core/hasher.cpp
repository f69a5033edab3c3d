#include "core/hasher.h"

#include <spdlog/fmt/fmt.h>

#include <bit>
#include <cstring>

#include "core/random.h"

namespace denoise {

Hasher& Hasher::update(uint64_t word) {
  state_ = std::rotl((state_ ^ word) * 0x9e3779b97f4a7c15, 29);
  return *this;
}

Hasher& Hasher::update(std::span<const std::byte> bytes) {
  Hasher local_hasher = *this;  // `bytes` cannot alias a local, so its state stays in a register
  local_hasher.update(bytes.size());
  for (; bytes.size() >= sizeof(uint64_t); bytes = bytes.subspan(sizeof(uint64_t))) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data(), sizeof word);
    local_hasher.update(word);
  }
  for (const std::byte byte : bytes) local_hasher.update(std::to_integer<uint64_t>(byte));
  return *this = local_hasher;
}

uint64_t Hasher::get_digest() const { return Random({state_})(); }

std::string Hasher::get_hex_digest() const { return fmt::format("{:016x}", get_digest()); }

}  // namespace denoise
