#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>
#include <utility>

#include "io/file.h"
#include "platform/files.h"

namespace denoise::io {

/// Appends to a new file, which exists at `path` only after commit(). Not thread-safe.
class SequentialWriter {
 public:
  explicit SequentialWriter(const std::filesystem::path& path)
      : atomic_path_(path), file_(atomic_path_.get_temporary_path(), File::Mode::kWrite) {}

  void append_bytes(std::span<const std::byte> bytes) {
    file_.write_bytes(size_, bytes);
    size_ += std::ssize(bytes);
  }
  void append_bytes(std::string_view bytes) { append_bytes(std::as_bytes(std::span(bytes))); }

  /// Skips a range that overwrite_bytes fills later, and returns its offset.
  Bytes reserve_bytes(Bytes byte_count) { return std::exchange(size_, size_ + byte_count); }
  void overwrite_bytes(Bytes offset, std::span<const std::byte> bytes) {
    file_.write_bytes(offset, bytes);
  }

  /// The number of bytes appended or reserved.
  [[nodiscard]] Bytes size() const { return size_; }

  void commit() {
    file_.close();
    atomic_path_.commit();
  }

 private:
  platform::AtomicPath atomic_path_;
  File file_;
  Bytes size_ = 0;
};

}  // namespace denoise::io
