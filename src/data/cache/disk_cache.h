#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <vector>

#include "core/hasher.h"
#include "io/slice_reader.h"

namespace denoise::data {

/// A directory that caches slices that are expensive to read, with one file per wrapped reader.
///
/// Each pixel row has a fixed offset and a checksum, so a slice or a patch is a single read, and a
/// missing, torn or corrupt row is a cache miss. No locks, flushes or renames are needed: several
/// processes may write one file, a process may be killed, and a file may be deleted at any time.
///
/// A std::shared_ptr must own the cache. Its readers keep it alive and are thread-safe.
class DiskCache : public std::enable_shared_from_this<DiskCache> {
 public:
  /// The cache stops growing when less than `reserve_bytes` would remain free on its file system.
  DiskCache(std::filesystem::path directory, Bytes reserve_bytes);

  /// Returns a read-through cache of `source`, whose slices have one extent. `key` must change
  /// whenever the slices do. Not thread-safe: wrap all sources before the first read.
  std::shared_ptr<const io::SliceReader> wrap_reader(std::shared_ptr<const io::SliceReader> source,
                                                     const Hasher& key);

  /// Logs `label`, the directory and the size of the wrapped readers, and warns if the file system
  /// cannot store them.
  void log_usage(const char* label) const;

  /// Returns the workspace per reading thread.
  static Bytes compute_workspace_bytes(Extent slice_extent);

 private:
  class CachedReader;

  /// Returns the disk space that the cache may still use. Throws io::FileError.
  [[nodiscard]] Bytes query_available_bytes() const;

  /// Skips the write if `rows` exceeds query_available_bytes(). Disables all further writes after
  /// an I/O error.
  void write_rows(const std::filesystem::path& path, Bytes offset_bytes,
                  std::span<const std::byte> rows);

  /// Deletes cache files until more than `reserve_bytes_` are freed.
  void evict_files() const;

  std::filesystem::path directory_;
  Bytes reserve_bytes_;
  Bytes total_bytes_ = 0;  // of all files when they are complete
  std::vector<std::filesystem::path> file_paths_;
  std::atomic<bool> is_write_disabled_ = false;
};

}  // namespace denoise::data
