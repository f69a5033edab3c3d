#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <system_error>

#include "core/bytes.h"
#include "core/error.h"

namespace denoise::io {

/// A system call on a file failed. The failure may be transient.
class FileError : public Error {
 public:
  /// `operation` is a verb, such as "read". std::errc::no_message_available denotes end of file.
  FileError(std::string_view operation, const std::filesystem::path& path, std::errc error_code);

  [[nodiscard]] std::errc get_error_code() const { return error_code_; }

 private:
  std::errc error_code_;
};

/// Owns a file descriptor for positional I/O. The const methods are thread-safe, and all methods
/// throw FileError. Slice readers open a File for each read (1-2 microseconds), which bounds the
/// number of descriptors by the thread count and gives each retry a new descriptor.
class File {
 public:
  /// kWrite creates a missing file, kUpdate does not, and neither truncates.
  enum class Mode : uint8_t { kRead, kUpdate, kWrite };

  File(std::filesystem::path path, Mode mode);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  [[nodiscard]] Bytes size() const;

  /// Fills `bytes` from the file, starting at `offset`. A short read is an error.
  void read_bytes(Bytes offset, std::span<std::byte> bytes) const;

  /// Writes all of `bytes` to the file, starting at `offset`. A short write is an error.
  void write_bytes(Bytes offset, std::span<const std::byte> bytes) const;

  /// Reports write errors that a network file system defers, such as an exceeded quota.
  void close();

 private:
  std::filesystem::path path_;
  int descriptor_;
};

}  // namespace denoise::io
