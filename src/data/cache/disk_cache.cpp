#include "data/cache/disk_cache.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <utility>

#include "core/random.h"
#include "io/file.h"
#include "io/forwarding_reader.h"
#include "platform/mapped_buffer.h"

namespace denoise::data {
namespace {

namespace fs = std::filesystem;

/// Returns the float count of a stored row: its pixels, followed by a 64-bit checksum.
constexpr int64_t compute_row_stride(Extent slice_extent) {
  return slice_extent.width + int64_t{sizeof(uint64_t) / sizeof(float)};
}

/// Reserves a full slice, so that the thread-local buffer is mapped only once.
std::span<float> get_row_buffer(Extent slice_extent, int row_count) {
  thread_local platform::MappedBuffer buffer;
  const int64_t row_stride = compute_row_stride(slice_extent);
  return buffer.reserve_floats(row_stride * slice_extent.height).first(row_stride * row_count);
}

/// Counts allocated blocks, because an incomplete cache file is sparse.
Bytes query_allocated_bytes(const fs::path& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? status.st_blocks * 512 : 0;
}

}  // namespace

/// A row index is relative to the start of the file: (slice_index * channel_count + channel) *
/// height + y.
class DiskCache::CachedReader final : public io::ForwardingReader {
 public:
  CachedReader(std::shared_ptr<DiskCache> cache, std::shared_ptr<const io::SliceReader> source,
               fs::path path, uint64_t key)
      : ForwardingReader(std::move(source)),
        cache_(std::move(cache)),
        path_(std::move(path)),
        key_(key) {}

  [[nodiscard]] Bytes get_workspace_bytes(int thread_count) const override {
    // A cache miss reads all requested channels of a slice at once.
    const Bytes slice_bytes = DiskCache::compute_workspace_bytes(extent_);
    return get_source().get_workspace_bytes(thread_count) +
           thread_count * slice_bytes * (get_channel_count() == 1 ? 1 : 1 + get_channel_count());
  }
  [[nodiscard]] Bytes get_index_bytes() const override {
    return get_source().get_index_bytes() + 2 * kKiB;
  }

  void read_region(int64_t index, const Rect& region, std::span<float> pixels) const override {
    if (get_slice_extent(index) != extent_) {  // the file has rows of one length only
      get_source().read_region(index, region, pixels);
      return;
    }
    const int channel_count = io::count_channels(pixels, region.extent);
    const auto compute_row_index = [&](int channel) {
      return (index * get_channel_count() + channel) * extent_.height;
    };
    bool is_cached = true;
    for (int channel = 0; is_cached && channel < channel_count; ++channel) {
      is_cached = try_load_region(compute_row_index(channel) + region.origin.y, region,
                                  io::get_channel(pixels, region.extent, channel));
    }
    if (is_cached) return;
    io::read_cropped_slice(extent_, region, pixels, [&](std::span<float> slice) {
      get_source().read_slice(index, slice);
      for (int channel = 0; channel < channel_count; ++channel) {
        store_slice(compute_row_index(channel), io::get_channel(slice, extent_, channel));
      }
    });
  }

 private:
  [[nodiscard]] Bytes compute_offset_bytes(int64_t row_index) const {
    return row_index * compute_row_stride(extent_) * Bytes{sizeof(float)};
  }

  /// The pixel sum cannot overflow, so bytes that a file hole replaces with zeros always change it.
  [[nodiscard]] uint64_t compute_checksum(int64_t row_index, const float* pixels) const {
    uint64_t checksum = Random({key_, static_cast<uint64_t>(row_index)})();
    for (int x = 0; x < extent_.width; ++x) checksum += std::bit_cast<uint32_t>(pixels[x]);
    return checksum;
  }

  /// Returns false on a cache miss.
  [[nodiscard]] bool try_load_region(int64_t first_row_index, const Rect& region,
                                     std::span<float> pixels) const {
    const std::span<float> rows = get_row_buffer(extent_, region.extent.height);
    try {
      io::File(path_, io::File::Mode::kRead)
          .read_bytes(compute_offset_bytes(first_row_index), std::as_writable_bytes(rows));
    } catch (const io::FileError&) {
      return false;
    }
    for (int64_t y = 0; y < region.extent.height; ++y) {
      const float* row = &rows[y * compute_row_stride(extent_)];
      uint64_t stored_checksum = 0;
      std::memcpy(&stored_checksum, row + extent_.width, sizeof stored_checksum);
      if (stored_checksum != compute_checksum(first_row_index + y, row)) return false;
      std::copy_n(row + region.origin.x, region.extent.width, &pixels[y * region.extent.width]);
    }
    return true;
  }

  void store_slice(int64_t first_row_index, std::span<const float> slice) const {
    const std::span<float> rows = get_row_buffer(extent_, extent_.height);
    for (int64_t y = 0; y < extent_.height; ++y) {
      float* row = &rows[y * compute_row_stride(extent_)];
      std::copy_n(&slice[y * extent_.width], extent_.width, row);
      const uint64_t checksum = compute_checksum(first_row_index + y, row);
      std::memcpy(row + extent_.width, &checksum, sizeof checksum);
    }
    cache_->write_rows(path_, compute_offset_bytes(first_row_index), std::as_bytes(rows));
  }

  std::shared_ptr<DiskCache> cache_;

  fs::path path_;
  uint64_t key_;
  Extent extent_ = get_source().get_extent();
};

DiskCache::DiskCache(fs::path directory, Bytes reserve_bytes)
    : directory_(std::move(directory)), reserve_bytes_(reserve_bytes) {}

std::shared_ptr<const io::SliceReader> DiskCache::wrap_reader(
    std::shared_ptr<const io::SliceReader> source, const Hasher& key) {
  const Extent slice_extent = source->get_extent();
  total_bytes_ += source->get_slice_count() * source->get_channel_count() * slice_extent.height *
                  compute_row_stride(slice_extent) * Bytes{sizeof(float)};
  file_paths_.push_back(directory_ / (key.get_hex_digest() + ".slices"));
  return std::make_shared<CachedReader>(shared_from_this(), std::move(source), file_paths_.back(),
                                        key.get_digest());
}

Bytes DiskCache::compute_workspace_bytes(Extent slice_extent) {
  return platform::MappedBuffer::compute_mapped_bytes(compute_row_stride(slice_extent) *
                                                      slice_extent.height);
}

Bytes DiskCache::query_available_bytes() const {
  // For concurrent writers, and for file systems that allocate the holes of a sparse file.
  constexpr Bytes kMarginBytes = 128 * kMiB;
  std::error_code error;
  fs::create_directories(directory_, error);  // it may have been deleted since the last call
  if (error) throw io::FileError("create", directory_, std::errc{error.value()});
  const fs::space_info space = fs::space(directory_, error);
  if (error) throw io::FileError("query the free space of", directory_, std::errc{error.value()});
  return std::max<Bytes>(0, static_cast<Bytes>(space.available) - reserve_bytes_ - kMarginBytes);
}

void DiskCache::log_usage(const char* label) const {
  Bytes cached_bytes = 0;
  for (const fs::path& path : file_paths_) cached_bytes += query_allocated_bytes(path);
  cached_bytes = std::min(cached_bytes, total_bytes_);
  spdlog::info("{} in {}: {} in total, {} already cached", label, directory_.string(),
               format_bytes(total_bytes_), format_bytes(cached_bytes));
  try {
    const Bytes required_bytes = total_bytes_ - cached_bytes;
    if (const Bytes available_bytes = query_available_bytes(); available_bytes < required_bytes) {
      spdlog::warn(
          "{} has {} available after reserving space for checkpoints, but {} is required; the "
          "remaining slices are not cached",
          directory_.string(), format_bytes(available_bytes), format_bytes(required_bytes));
    }
  } catch (const io::FileError& error) {
    spdlog::warn("{}", error.what());
  }
}

void DiskCache::write_rows(const fs::path& path, Bytes offset_bytes,
                           std::span<const std::byte> rows) {
  try {
    if (is_write_disabled_ || query_available_bytes() < std::ssize(rows)) return;
    io::File file(path, io::File::Mode::kWrite);
    file.write_bytes(offset_bytes, rows);
    file.close();
  } catch (const io::FileError& error) {
    const std::errc cause = error.get_error_code();
    const bool is_directory_deleted = cause == std::errc::no_such_file_or_directory;
    if (is_directory_deleted || is_write_disabled_.exchange(true)) return;
    spdlog::warn("{}; disabling writes to the cache in {}", error.what(), directory_.string());
    // The free space does not reflect a quota, which only a failed write reveals.
    if (cause == std::errc{EDQUOT} || cause == std::errc::no_space_on_device) evict_files();
  }
}

void DiskCache::evict_files() const {
  Bytes freed_bytes = 0;
  for (const fs::path& path : file_paths_) {
    if (freed_bytes > reserve_bytes_) break;
    const Bytes file_bytes = query_allocated_bytes(path);
    std::error_code ignored_error;
    if (fs::remove(path, ignored_error)) freed_bytes += file_bytes;
  }
}

}  // namespace denoise::data
