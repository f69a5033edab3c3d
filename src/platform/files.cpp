#include "platform/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <random>
#include <system_error>
#include <utility>

#include "core/error.h"

namespace denoise::platform {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTemporaryExtension = ".partial";

std::string get_errno_message() { return std::generic_category().message(errno); }

void sync_to_disk(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  // Network and FUSE file systems that do not support fsync return EINVAL.
  const bool is_synced = descriptor >= 0 && (::fsync(descriptor) == 0 || errno == EINVAL);
  const std::string error_message = get_errno_message();
  if (descriptor >= 0) ::close(descriptor);
  if (!is_synced) throw Error("cannot write {}: {}", path.string(), error_message);
}

}  // namespace

std::string read_file(const fs::path& path) {
  if (fs::is_directory(path)) throw InputError("{} is a directory, expected a file", path.string());
  std::ifstream file(path, std::ios::binary);
  if (!file) throw InputError("cannot read {}: {}", path.string(), get_errno_message());
  constexpr size_t kChunkBytes = 16384;
  std::array<char, kChunkBytes> chunk{};
  std::string content;
  while (file) {
    file.read(chunk.data(), std::ssize(chunk));
    if (file.bad()) throw InputError("cannot read {}: {}", path.string(), get_errno_message());
    content.append(chunk.data(), static_cast<size_t>(file.gcount()));
  }
  return content;
}

void write_file_atomically(const fs::path& path, std::string_view content) {
  AtomicPath atomic_path(path);
  std::ofstream file(atomic_path.get_temporary_path(), std::ios::binary);
  file << content;
  file.close();
  if (!file) throw Error("cannot write {}: {}", path.string(), get_errno_message());
  atomic_path.commit();
}

void update_file(const fs::path& path, std::string_view content) {
  if (fs::is_regular_file(path) && read_file(path) == content) return;
  write_file_atomically(path, content);
}

void append_to_file(const fs::path& path, std::string_view content) {
  const auto original_size_bytes = fs::file_size(path);
  std::ofstream file(path, std::ios::binary | std::ios::app);
  file << content;
  file.close();
  if (!file) {
    const std::string error_message = get_errno_message();
    std::error_code ignored_error;
    fs::resize_file(path, original_size_bytes, ignored_error);
    throw Error("cannot write {}: {}", path.string(), error_message);
  }
  sync_to_disk(path);
}

AtomicPath::AtomicPath(fs::path destination_path) : destination_path_(std::move(destination_path)) {
  // A process ID is not unique among the hosts and containers that mount one directory.
  std::random_device random_device;
  temporary_path_ = destination_path_.parent_path() /
                    fmt::format(".{}.{:08x}{:08x}{}", destination_path_.filename().string(),
                                random_device(), random_device(), kTemporaryExtension);
}

AtomicPath::~AtomicPath() {
  std::error_code ignored_error;
  fs::remove_all(temporary_path_, ignored_error);
}

void AtomicPath::commit() {
  if (fs::is_directory(temporary_path_)) {
    for (const auto& entry : fs::recursive_directory_iterator(temporary_path_)) {
      sync_to_disk(entry.path());
    }
  }
  sync_to_disk(temporary_path_);
  fs::rename(temporary_path_, destination_path_);
  sync_to_disk(fs::absolute(destination_path_).parent_path());
}

bool AtomicPath::is_temporary_path(const fs::path& path) {
  return path.filename().string().starts_with('.') && path.extension() == kTemporaryExtension;
}

}  // namespace denoise::platform
