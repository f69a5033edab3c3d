#pragma once

// File operations that are safe against process termination and power loss. Write failures throw
// Error with the path and the system's error message.

#include <filesystem>
#include <string>
#include <string_view>

namespace denoise::platform {

/// Returns the content of a file. Throws InputError if `path` cannot be read.
std::string read_file(const std::filesystem::path& path);

/// Replaces `path`. After a crash, the file has either its previous content or `content`.
void write_file_atomically(const std::filesystem::path& path, std::string_view content);

/// Like write_file_atomically, but skips the write, and so requires no disk space, if the file
/// already contains `content`.
void update_file(const std::filesystem::path& path, std::string_view content);

/// Appends `content` to an existing file and syncs it to disk. A failed write is rolled back.
void append_to_file(const std::filesystem::path& path, std::string_view content);

/// A unique hidden path in the parent directory of a destination. The caller creates a file or
/// directory there, and commit() renames it to the destination. The destructor removes the
/// temporary path if commit() was not called.
class AtomicPath {
 public:
  explicit AtomicPath(std::filesystem::path destination_path);
  ~AtomicPath();
  AtomicPath(const AtomicPath&) = delete;
  AtomicPath& operator=(const AtomicPath&) = delete;

  /// The path does not exist until the caller creates it.
  [[nodiscard]] const std::filesystem::path& get_temporary_path() const { return temporary_path_; }

  /// Syncs the temporary path to disk, recursively, and renames it to the destination.
  void commit();

  /// Whether `path` has the name of a temporary path. A killed process does not remove its
  /// temporary paths.
  static bool is_temporary_path(const std::filesystem::path& path);

 private:
  std::filesystem::path destination_path_;
  std::filesystem::path temporary_path_;
};

}  // namespace denoise::platform
