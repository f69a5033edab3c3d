#pragma once

#include <tiffio.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "core/bytes.h"

namespace denoise::io {

/// Owns a libtiff handle. Not thread-safe. Failures throw with libtiff's message: an InputError
/// without the path in kRead mode, and an Error in the other modes.
class TiffFile {
 public:
  /// kRead and kUpdate do not load a directory (IFD).
  enum class Mode : uint8_t { kRead, kUpdate, kCreate, kCreateBigTiff };

  TiffFile(const std::filesystem::path& path, Mode mode);
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  [[nodiscard]] TIFF* get_handle() const { return handle_.get(); }
  void check_success(bool is_successful) const;

  /// Makes the directory at `offset` current, in constant time.
  void load_directory(Bytes offset) const;

  /// Returns a scalar tag of the current directory, else its TIFF default, else `fallback`.
  template <typename T>
  [[nodiscard]] T get_tag(uint32_t tag, T fallback = {}) const {
    TIFFGetFieldDefaulted(get_handle(), tag, &fallback);
    return fallback;
  }

  void set_tag(uint32_t tag, int value) const {
    check_success(TIFFSetField(get_handle(), tag, value) != 0);
  }

 private:
  std::filesystem::path path_;
  Mode mode_;
  std::string last_error_;  // must outlive `handle_`, whose error handler writes to it
  std::unique_ptr<TIFF, void (*)(TIFF*)> handle_{nullptr, TIFFClose};
};

}  // namespace denoise::io
