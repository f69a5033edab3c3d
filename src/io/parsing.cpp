#include "io/parsing.h"

#include <algorithm>

namespace denoise::io {

void throw_corrupt_file(std::string_view detail) {
  throw InputError("truncated or corrupt file: {}; copy or download it again", detail);
}

int64_t compute_checked_offset(int64_t base, int64_t count, int64_t stride) {
  int64_t offset = 0;
  check_format(base >= 0 && count >= 0 && stride >= 0 &&
                   !__builtin_mul_overflow(count, stride, &offset) &&
                   !__builtin_add_overflow(base, offset, &offset),
               "the header specifies the offset {} + {} * {}, expected terms and a result from 0 "
               "to 2^63 - 1",
               base, count, stride);
  return offset;
}

std::string_view ByteCursor::read_bytes(int64_t byte_count) {
  check_format(byte_count >= 0 && byte_count <= std::ssize(remaining_),
               "expected a field of {} bytes at offset {} of a header, but {} bytes remain",
               byte_count, offset_, remaining_.size());
  const std::string_view bytes = remaining_.substr(0, byte_count);
  remaining_.remove_prefix(byte_count);
  offset_ += byte_count;
  return bytes;
}

std::string_view ByteCursor::read_until(char delimiter) {
  const size_t delimiter_index = remaining_.find(delimiter);
  check_format(delimiter_index != std::string_view::npos,
               "expected the delimiter 0x{:02x} after offset {} of a header, but the remaining {} "
               "bytes do not contain it",
               static_cast<uint8_t>(delimiter), offset_, remaining_.size());
  const std::string_view bytes = read_bytes(static_cast<int64_t>(delimiter_index));
  skip_bytes(1);
  return bytes;
}

int64_t ByteCursor::read_integer(int64_t byte_count) {
  const std::string_view bytes = read_bytes(byte_count);
  uint64_t value = 0;
  for (int64_t i = 0; i < byte_count; ++i) {
    value = value << 8U | static_cast<uint8_t>(bytes[is_big_endian_ ? i : byte_count - 1 - i]);
  }
  return static_cast<int64_t>(value);
}

std::string CheckedFile::read_bytes(Bytes offset, Bytes byte_count) const {
  const Bytes end_offset = compute_checked_offset(offset, byte_count, 1);
  check_format(end_offset <= size_, "data ends at byte {}, but the file size is {}", end_offset,
               size_);
  std::string bytes(byte_count, '\0');
  file_.read_bytes(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::string CheckedFile::read_leading_bytes(Bytes max_bytes) const {
  return read_bytes(0, std::min(max_bytes, size_));
}

std::string CheckedFile::read_trailing_bytes(Bytes max_bytes) const {
  const Bytes byte_count = std::min(max_bytes, size_);
  return read_bytes(size_ - byte_count, byte_count);
}

void CheckedFile::read_blocks(
    ByteRange range, const std::function<void(std::span<const std::byte>)>& consume_block) const {
  constexpr Bytes kBlockBytes = 256 * kKiB;
  for (Bytes offset = 0; offset < range.size; offset += kBlockBytes) {
    const std::string block =
        read_bytes(range.offset + offset, std::min(kBlockBytes, range.size - offset));
    consume_block(std::as_bytes(std::span(block)));
  }
}

void append_integer(std::string& output, int64_t value, int byte_count, bool is_big_endian) {
  const Bytes start_offset = std::ssize(output);
  for (auto bits = static_cast<uint64_t>(value); byte_count > 0; --byte_count, bits >>= 8U) {
    output += static_cast<char>(bits);
  }
  if (is_big_endian) std::reverse(output.begin() + start_offset, output.end());
}

}  // namespace denoise::io
