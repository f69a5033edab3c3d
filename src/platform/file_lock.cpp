#include "platform/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <random>
#include <system_error>
#include <utility>

#include "core/error.h"
#include "platform/periodic_thread.h"

// The lock file contains one line, "BOOT_ID PID NONCE HEARTBEAT_INDEX", or is empty if unlocked.
namespace denoise::platform {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxMissedHeartbeatCount = 10;

std::string read_first_line(const fs::path& path) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  return line;
}

/// Identifies the running kernel, which is the scope of flock, across containers.
std::string read_boot_id() { return read_first_line("/proc/sys/kernel/random/boot_id"); }

}  // namespace

FileLock::FileDescriptor::FileDescriptor(const fs::path& path)
    : value(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
  if (value >= 0) return;
  throw InputError("cannot write in {}: {}; choose another `output`", path.parent_path().string(),
                   std::generic_category().message(errno));
}

FileLock::FileDescriptor::~FileDescriptor() { ::close(value); }

FileLock::FileLock(fs::path lock_path, std::chrono::milliseconds heartbeat_interval)
    : lock_path_(std::move(lock_path)),
      owner_id_(fmt::format("{} {} {:08x}", read_boot_id(), ::getpid(), std::random_device{}())),
      descriptor_(lock_path_) {
  if (!try_acquire(heartbeat_interval)) {
    throw InputError(
        "{} is locked by another process ({}); stop that process or choose another `output`",
        lock_path_.parent_path().string(), lock_path_.string());
  }
  write_heartbeat(0);
  heartbeat_thread_ =
      start_periodic_thread(heartbeat_interval, [this, heartbeat_index = int64_t{0}]() mutable {
        if (!has_lost_ownership()) write_heartbeat(++heartbeat_index);
      });
}

FileLock::~FileLock() {
  heartbeat_thread_ = {};
  // Truncate instead of removing: another process may already have opened the file for flock.
  std::error_code ignored_error;
  if (!has_lost_ownership()) fs::resize_file(lock_path_, 0, ignored_error);
}

void FileLock::check_ownership() const {
  if (!has_lost_ownership()) return;
  throw Error("another process has acquired the lock on {}", lock_path_.parent_path().string());
}

bool FileLock::try_acquire(std::chrono::milliseconds heartbeat_interval) const {
  const bool has_flock = ::flock(descriptor_.value, LOCK_EX | LOCK_NB) == 0;
  const bool is_contended = !has_flock && errno == EWOULDBLOCK;
  const std::string initial_line = read_first_line(lock_path_);
  if (initial_line.empty()) return !is_contended;
  const bool supports_flock = has_flock || is_contended;
  if (supports_flock && initial_line.starts_with(read_boot_id() + " ")) return !is_contended;
  for (int missed_count = 0; missed_count < kMaxMissedHeartbeatCount; ++missed_count) {
    std::this_thread::sleep_for(heartbeat_interval);
    const std::string current_line = read_first_line(lock_path_);
    if (current_line != initial_line) return current_line.empty();
  }
  return true;
}

bool FileLock::has_lost_ownership() const {
  const std::string line = read_first_line(lock_path_);
  return !line.empty() && !line.starts_with(owner_id_);
}

void FileLock::write_heartbeat(int64_t heartbeat_index) const {
  // Reopen the file each time, because a network file system publishes writes on close. Do not
  // truncate it, because an empty file means unlocked.
  std::fstream(lock_path_, std::ios::in | std::ios::out)
      << owner_id_ << ' ' << heartbeat_index << '\n';
}

}  // namespace denoise::platform
