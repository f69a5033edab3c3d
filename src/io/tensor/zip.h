#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/parsing.h"
#include "io/sequential_writer.h"

// Zip and Zip64 archives, as written by torch.save and numpy.savez. InputErrors do not include the
// file's path.
namespace denoise::io {

inline constexpr std::string_view kZipLocalHeaderSignature = "PK\3\4";
inline constexpr std::string_view kZipCentralHeaderSignature = "PK\1\2";

/// The size of a local header without the entry's name and extra field, which follow it.
inline constexpr Bytes kZipLocalHeaderBytes = 30;

struct ZipEntry {
  enum Method : uint8_t { kStored = 0, kDeflated = 8 };

  std::string name;
  int64_t compression_method = kStored;
  uint32_t crc = 0;
  Bytes uncompressed_bytes = 0;
  Bytes compressed_bytes = 0;
  Bytes header_offset = 0;  // of the local header
};

/// Parses the central directory.
std::vector<ZipEntry> read_zip_directory(const CheckedFile& file);

/// The range of the entry's data in `file`, before decompression.
ByteRange locate_zip_data(const CheckedFile& file, const ZipEntry& entry);

/// Streams entries to a Zip64 archive, which exists at `path` only after commit(). The data of each
/// entry is aligned to 64 bytes. Not thread-safe.
class ZipWriter {
 public:
  explicit ZipWriter(const std::filesystem::path& path) : output_(path) {}

  /// Ends the previous entry and begins an uncompressed one.
  void begin_entry(const std::string& name);
  void append_bytes(std::span<const std::byte> bytes);

  /// Adds an entry of another archive without decompressing it.
  void copy_entry(const CheckedFile& source_file, const ZipEntry& entry);
  void commit();

 private:
  void write_local_header(ZipEntry entry);
  void end_entry();

  SequentialWriter output_;
  std::string central_directory_;
  int entry_count_ = 0;
  std::optional<ZipEntry> current_entry_;
};

}  // namespace denoise::io
