#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace denoise {

/// An incremental, non-cryptographic 64-bit hash. Digests are stored in cache keys and
/// checkpoints, so the algorithm must not change between versions.
class Hasher {
 public:
  Hasher& update(uint64_t word);

  /// Hashes `bytes.size()` and then the content of `bytes`.
  Hasher& update(std::span<const std::byte> bytes);
  Hasher& update(std::string_view text) { return update(std::as_bytes(std::span(text))); }

  [[nodiscard]] uint64_t get_digest() const;

  /// Returns the digest as 16 hexadecimal digits.
  [[nodiscard]] std::string get_hex_digest() const;

 private:
  uint64_t state_ = 1;
};

}  // namespace denoise
