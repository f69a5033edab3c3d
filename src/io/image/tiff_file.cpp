#include "io/image/tiff_file.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "io/parsing.h"

namespace denoise::io {
namespace {

// Returning 1 from a handler prevents libtiff from printing the message.
int record_tiff_error(TIFF* /*handle*/, void* last_error, const char* /*module*/,
                      const char* format, va_list arguments) {
  std::array<char, 256> message{};
  std::vsnprintf(message.data(), message.size(), format, arguments);
  *static_cast<std::string*>(last_error) = message.data();
  return 1;
}

/// libtiff warns about every private tag.
int ignore_tiff_warning(TIFF* /*handle*/, void* /*data*/, const char* /*module*/,
                        const char* /*format*/, va_list /*arguments*/) {
  return 1;
}

}  // namespace

TiffFile::TiffFile(const std::filesystem::path& path, Mode mode) : path_(path), mode_(mode) {
  // h: read only the header. m: no mmap, which can fail mid-read on a network file system.
  // c: do not split an uncompressed strip into virtual ones.
  constexpr std::array<const char*, 4> kModeFlags{"rhmc", "r+h", "w", "w8"};
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), record_tiff_error, &last_error_);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), ignore_tiff_warning, nullptr);
  errno = 0;
  handle_.reset(TIFFOpenExt(path.c_str(), kModeFlags.at(static_cast<size_t>(mode)), options.get()));
  check_success(handle_ != nullptr);
}

void TiffFile::check_success(bool is_successful) const {
  if (is_successful) return;
  if (mode_ == Mode::kRead) {
    throw_corrupt_file(last_error_.empty() ? "invalid TIFF directory or pixel data" : last_error_);
  }
  // libtiff's messages omit the cause of a failed system call, such as a full disk.
  const std::string cause = errno == 0 ? "" : ": " + std::generic_category().message(errno);
  throw Error("cannot write {}: {}{}", path_.string(), last_error_, cause);
}

void TiffFile::load_directory(Bytes offset) const {
  check_success(TIFFSetSubDirectory(get_handle(), offset) != 0);
}

}  // namespace denoise::io
