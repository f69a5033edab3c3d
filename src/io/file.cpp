#include "io/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

namespace denoise::io {
namespace {

/// Repeats `system_call`, pread or pwrite, until all of `bytes` is transferred or it fails.
template <typename SystemCall, typename Byte>
std::errc transfer_bytes(SystemCall system_call, int descriptor, Bytes offset,
                         std::span<Byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t transferred_bytes = system_call(descriptor, bytes.data(), bytes.size(), offset);
    if (transferred_bytes == 0) return std::errc::no_message_available;
    if (transferred_bytes < 0 && errno != EINTR) return std::errc{errno};
    if (transferred_bytes > 0) {
      bytes = bytes.subspan(transferred_bytes);
      offset += transferred_bytes;
    }
  }
  return {};
}

}  // namespace

FileError::FileError(std::string_view operation, const std::filesystem::path& path,
                     std::errc error_code)
    : Error("cannot {} {}: {}", operation, path.string(),
            error_code == std::errc::no_message_available
                ? "unexpected end of file"
                : std::make_error_code(error_code).message()),
      error_code_(error_code) {}

File::File(std::filesystem::path path, Mode mode)
    : path_(std::move(path)),
      descriptor_(::open(path_.c_str(),
                         O_CLOEXEC | (mode == Mode::kRead ? O_RDONLY : O_WRONLY) |
                             (mode == Mode::kWrite ? O_CREAT : 0),
                         0666)) {
  if (descriptor_ < 0) throw FileError("open", path_, std::errc{errno});
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

Bytes File::size() const {
  const Bytes end_offset = ::lseek(descriptor_, 0, SEEK_END);
  if (end_offset < 0) throw FileError("read", path_, std::errc{errno});
  return end_offset;
}

void File::read_bytes(Bytes offset, std::span<std::byte> bytes) const {
  const std::errc error_code = transfer_bytes(::pread, descriptor_, offset, bytes);
  if (error_code != std::errc{}) throw FileError("read", path_, error_code);
}

void File::write_bytes(Bytes offset, std::span<const std::byte> bytes) const {
  const std::errc error_code = transfer_bytes(::pwrite, descriptor_, offset, bytes);
  if (error_code != std::errc{}) throw FileError("write", path_, error_code);
}

void File::close() {
  if (::close(std::exchange(descriptor_, -1)) != 0) {
    throw FileError("write", path_, std::errc{errno});
  }
}

}  // namespace denoise::io
