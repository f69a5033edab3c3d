#include "commands/output_lock.h"

#include <cerrno>
#include <fstream>
#include <system_error>
#include <vector>

#include "platform/file_lock.h"

namespace denoise::commands {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLockSuffix = ".output-lock";

std::shared_ptr<const platform::FileLock> acquire_lock(const fs::path& lock_path,
                                                       const fs::path& output_path) {
  while (true) {
    if (!std::ofstream(lock_path, std::ios::app)) {
      throw InputError("cannot write in {}: {}; choose another output path",
                       lock_path.parent_path().string(), std::generic_category().message(errno));
    }
    std::unique_ptr<const platform::FileLock> lock;
    try {
      lock = std::make_unique<const platform::FileLock>(lock_path);
    } catch (const InputError&) {
      throw OutputLockedError(
          "another process is writing to {} (lock file {}); wait for it to exit, or choose another "
          "output path",
          output_path.string(), lock_path.string());
    }
    // The previous owner may have removed the file after this process opened it.
    if (!fs::exists(lock_path)) continue;
    return {lock.release(), [lock_path](const platform::FileLock* released_lock) {
              const std::unique_ptr<const platform::FileLock> owner(released_lock);
              std::error_code ignored_error;
              fs::remove(lock_path, ignored_error);
            }};
  }
}

/// Returns the lock files of the ancestors of `path` and, for a directory, of its descendants.
std::vector<fs::path> find_overlapping_locks(const fs::path& path, OutputLock::Scope scope) {
  std::vector<fs::path> lock_paths;
  std::error_code ignored_error;
  for (fs::path directory = path; directory.has_relative_path();) {
    directory = directory.parent_path();
    if (fs::exists(directory / kLockSuffix, ignored_error)) {
      lock_paths.push_back(directory / kLockSuffix);
    }
  }
  if (scope == OutputLock::Scope::kFile) return lock_paths;
  for (const fs::path& entry : fs::recursive_directory_iterator(path)) {
    if (entry.native().ends_with(kLockSuffix) && entry != path / kLockSuffix) {
      lock_paths.push_back(entry);
    }
  }
  return lock_paths;
}

}  // namespace

OutputLock::OutputLock(const fs::path& path, Scope scope) {
  const bool is_file = scope == Scope::kFile;
  const fs::path directory = is_file ? fs::absolute(path).parent_path() : fs::absolute(path);
  create_output_directory(directory);
  const fs::path canonical_directory = fs::canonical(directory);
  const std::string prefix = is_file ? "." + path.filename().string() : "";
  lock_ = acquire_lock(canonical_directory / (prefix + kLockSuffix), path);
  // Acquiring and releasing a lock also removes the stale lock file of a killed process.
  const fs::path canonical_path =
      is_file ? canonical_directory / path.filename() : canonical_directory;
  for (const fs::path& lock_path : find_overlapping_locks(canonical_path, scope)) {
    acquire_lock(lock_path, path);
  }
}

void OutputLock::check_ownership() const { lock_->check_ownership(); }

void create_output_directory(const fs::path& directory) {
  std::error_code error;
  fs::create_directories(directory, error);
  if (error) {
    throw InputError("cannot create {}: {}; choose another output path", directory.string(),
                     error.message());
  }
}

}  // namespace denoise::commands
