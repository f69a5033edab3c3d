#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/parsing.h"

// Random access to deflated data within a file. InputErrors do not include the file's path.
namespace denoise::io {

/// zlib's CRC-32 of `bytes`, continuing from `crc`, which is 0 initially.
uint32_t update_crc32(uint32_t crc, std::span<const std::byte> bytes);

inline constexpr std::string_view kGzipSignature = "\x1f\x8b";

/// At most `max_bytes` inflated bytes from the start of a gzip file; fewer if it is corrupt.
std::string inflate_gzip_prefix(std::string_view compressed_bytes, Bytes max_bytes);

/// Compresses the file `source_path` to `gzip_path`. Throws FileError.
void write_gzip_file(const std::filesystem::path& source_path,
                     const std::filesystem::path& gzip_path);

class Inflater;

/// The first Reader inflates the entire stream once, to verify its checksum and to snapshot the
/// decoder at regular intervals. Each read then resumes from the nearest snapshot. Thread-safe.
class DeflateStream {
 public:
  /// With `zip_crc`, the data is a zip entry's raw stream. Without it, the data is a zlib stream or
  /// a sequence of gzip members, which contain checksums.
  DeflateStream(std::filesystem::path path, ByteRange compressed_range,
                std::optional<uint32_t> zip_crc);
  ~DeflateStream();
  DeflateStream(const DeflateStream&) = delete;
  DeflateStream& operator=(const DeflateStream&) = delete;

  /// At most the first `max_bytes` inflated bytes, without verifying the checksum.
  [[nodiscard]] std::string read_leading_bytes(Bytes max_bytes) const;

  /// Not thread-safe, and must not outlive `stream`. Ascending offsets are fastest.
  class Reader {
   public:
    explicit Reader(const DeflateStream& stream);
    ~Reader();
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;

    /// `offset` is a position in the inflated data.
    void read_bytes(Bytes offset, std::span<std::byte> bytes);

   private:
    const DeflateStream* stream_;
    File file_;
    std::unique_ptr<Inflater> inflater_;
  };

  /// The memory of one Reader.
  static constexpr Bytes kReaderBytes = 160 * kKiB;

  /// The memory of the snapshots of a stream of `inflated_bytes`.
  static Bytes compute_index_bytes(Bytes inflated_bytes);

 private:
  void build_index(const File& file) const;

  std::filesystem::path path_;
  ByteRange compressed_range_;
  std::optional<uint32_t> zip_crc_;
  mutable std::mutex mutex_;
  mutable bool is_indexed_ = false;  // once it is set, `snapshots_` is immutable
  mutable std::vector<std::unique_ptr<Inflater>> snapshots_;  // at 1, 2, ... times the interval
};

}  // namespace denoise::io
