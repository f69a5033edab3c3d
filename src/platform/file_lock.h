#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>
#include <thread>

namespace denoise::platform {

/// An exclusive inter-process lock on the directory that contains a lock file.
///
/// On one host, flock detects contention immediately. A network file system may not support flock
/// across hosts, so the owner also writes a heartbeat to the file, and another process acquires
/// the lock after 10 missed heartbeats.
class FileLock {
 public:
  static constexpr std::chrono::milliseconds kDefaultHeartbeatInterval{1000};

  /// Creates `lock_path` if necessary. Throws InputError if the file is not writable or a running
  /// process holds the lock.
  explicit FileLock(std::filesystem::path lock_path,
                    std::chrono::milliseconds heartbeat_interval = kDefaultHeartbeatInterval);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

  /// Throws Error if another process has acquired the lock, which can happen while this process is
  /// suspended. Thread-safe.
  void check_ownership() const;

 private:
  struct FileDescriptor {
    explicit FileDescriptor(const std::filesystem::path& path);
    ~FileDescriptor();
    FileDescriptor(const FileDescriptor&) = delete;
    FileDescriptor& operator=(const FileDescriptor&) = delete;
    int value;
  };

  [[nodiscard]] bool try_acquire(std::chrono::milliseconds heartbeat_interval) const;
  [[nodiscard]] bool has_lost_ownership() const;
  void write_heartbeat(int64_t heartbeat_index) const;

  std::filesystem::path lock_path_;
  std::string owner_id_;
  FileDescriptor descriptor_;
  std::jthread heartbeat_thread_;
};

}  // namespace denoise::platform
