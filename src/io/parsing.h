#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "core/bytes.h"
#include "core/error.h"
#include "io/file.h"

// Bounds-checked parsing of untrusted file headers. Parsers throw InputError without the file's
// path; run_with_file_context adds it.
namespace denoise::io {

/// Returns `function()`. Rethrows an InputError as "`path`: message", and a FileError, which
/// already names its file, as an InputError.
template <typename Function>
auto run_with_file_context(const std::filesystem::path& path, const Function& function) {
  try {
    return function();
  } catch (const FileError& error) {
    throw InputError("{}", error.what());
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
}

/// Like run_with_file_context, but propagates a FileError unchanged, so that the read is retried.
template <typename Function>
void run_with_read_context(const std::filesystem::path& path, const Function& function) {
  try {
    function();
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
}

/// Throws InputError for a truncated or corrupt file. `detail` states the actual and the expected
/// value.
[[noreturn]] void throw_corrupt_file(std::string_view detail);

/// Calls throw_corrupt_file with the formatted `detail` unless `condition` is true.
template <typename... Args>
void check_format(bool condition, fmt::format_string<Args...> detail, Args&&... args) {
  if (!condition) throw_corrupt_file(fmt::format(detail, std::forward<Args>(args)...));
}

/// Returns `base + count * stride`. Throws InputError for a negative argument or an overflow.
int64_t compute_checked_offset(int64_t base, int64_t count, int64_t stride);

/// Consumes fields from the front of a buffer, which must outlive it. Reading beyond the end of
/// the buffer throws InputError.
class ByteCursor {
 public:
  explicit ByteCursor(std::string_view bytes, bool is_big_endian = false)
      : remaining_(bytes), is_big_endian_(is_big_endian) {}

  std::string_view read_bytes(int64_t byte_count);
  void skip_bytes(int64_t byte_count) { read_bytes(byte_count); }

  /// Returns the bytes before `delimiter`, and consumes the delimiter too.
  std::string_view read_until(char delimiter);

  /// Reads an integer of `byte_count` bytes, which is unsigned if `byte_count` is less than 8.
  int64_t read_integer(int64_t byte_count);

  [[nodiscard]] std::string_view get_remaining() const { return remaining_; }
  [[nodiscard]] bool is_at_end() const { return remaining_.empty(); }

  /// The number of bytes consumed.
  [[nodiscard]] Bytes get_offset() const { return offset_; }

 private:
  std::string_view remaining_;
  Bytes offset_ = 0;
  bool is_big_endian_;
};

struct ByteRange {
  Bytes offset = 0;
  Bytes size = 0;
};

/// A read-only file that validates each range against its size, for offsets that come from the
/// file itself. Thread-safe.
class CheckedFile {
 public:
  explicit CheckedFile(const std::filesystem::path& path)
      : file_(path, File::Mode::kRead), size_(file_.size()) {}

  [[nodiscard]] Bytes size() const { return size_; }

  /// Throws InputError if the range exceeds the file.
  [[nodiscard]] std::string read_bytes(Bytes offset, Bytes byte_count) const;

  /// The first or last `max_bytes` bytes, or all of a shorter file.
  [[nodiscard]] std::string read_leading_bytes(Bytes max_bytes) const;
  [[nodiscard]] std::string read_trailing_bytes(Bytes max_bytes) const;

  /// Passes `range` to `consume_block` in order, in blocks of bounded size.
  void read_blocks(ByteRange range,
                   const std::function<void(std::span<const std::byte>)>& consume_block) const;

 private:
  File file_;
  Bytes size_;
};

/// Appends the `byte_count` low-order bytes of `value` to `output`, zero-extended beyond 8 bytes.
void append_integer(std::string& output, int64_t value, int byte_count, bool is_big_endian = false);

}  // namespace denoise::io
