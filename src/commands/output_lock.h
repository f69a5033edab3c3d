#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "core/error.h"

namespace denoise::platform {
class FileLock;
}

namespace denoise::commands {

/// Another process is writing to the same output.
class OutputLockedError : public InputError {
 public:
  using InputError::InputError;
};

/// An exclusive lock on an output file, or on a directory and its descendants. Copies refer to
/// the same lock. The hidden lock file is removed when the last copy is destroyed.
class OutputLock {
 public:
  enum class Scope : uint8_t { kFile, kDirectory };

  /// Creates the directory of the lock file. Throws OutputLockedError if a running process has
  /// locked `path`, or an ancestor or a descendant of `path`.
  OutputLock(const std::filesystem::path& path, Scope scope);

  /// Throws if another process has acquired the lock, which is possible after this process has been
  /// suspended.
  void check_ownership() const;

 private:
  std::shared_ptr<const platform::FileLock> lock_;
};

/// Creates `directory` and its parents. Throws InputError on failure.
void create_output_directory(const std::filesystem::path& directory);

}  // namespace denoise::commands
