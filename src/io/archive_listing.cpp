#include "io/archive_listing.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <string>

#include "io/parsing.h"
#include "io/tensor/zip.h"

namespace denoise::io {
namespace {

namespace fs = std::filesystem;

bool is_tar_header(std::string_view block) {
  constexpr size_t kMagicOffset = 257;
  return block.size() > kMagicOffset && block.substr(kMagicOffset).starts_with("ustar");
}

/// The last entries of the central directory, which is at the end of the file.
std::vector<fs::path> sample_zip_entries(const CheckedFile& file) {
  constexpr size_t kNameSizeOffset = 28;
  constexpr size_t kNameOffset = 46;
  const std::string trailing_bytes = file.read_trailing_bytes(256 * kKiB);
  std::vector<fs::path> entries;
  for (size_t offset = trailing_bytes.find(kZipCentralHeaderSignature);
       offset != std::string::npos && offset + kNameOffset < trailing_bytes.size();
       offset = trailing_bytes.find(kZipCentralHeaderSignature, offset + kNameOffset)) {
    ByteCursor cursor(std::string_view(trailing_bytes).substr(offset + kNameSizeOffset));
    entries.emplace_back(trailing_bytes.substr(offset + kNameOffset, cursor.read_integer(2)));
  }
  return entries;
}

/// The regular files that start within the first 8 MiB. zlib also reads uncompressed files.
std::vector<fs::path> sample_tar_entries(const fs::path& archive_path) {
  constexpr Bytes kBlockBytes = 512;
  constexpr Bytes kMaxOffset = 8 * kMiB;
  constexpr size_t kTypeOffset = 156;
  const auto close_file = [](gzFile handle) { gzclose(handle); };
  const std::unique_ptr<gzFile_s, decltype(close_file)> file(gzopen(archive_path.c_str(), "rb"),
                                                             close_file);
  std::vector<fs::path> entries;
  std::string block(kBlockBytes, '\0');
  const auto get_field = [&block](size_t offset, size_t field_bytes) {
    const std::string field = block.substr(offset, field_bytes);
    return field.substr(0, field.find('\0'));
  };
  Bytes offset = 0;
  while (file && offset < kMaxOffset && gzseek(file.get(), offset, SEEK_SET) == offset &&
         gzread(file.get(), block.data(), kBlockBytes) == kBlockBytes && is_tar_header(block)) {
    if (block[kTypeOffset] == '0') {
      entries.push_back(fs::path(get_field(345, 155)) / get_field(0, 100));  // prefix and name
    }
    const Bytes entry_bytes = std::strtoll(get_field(124, 12).c_str(), nullptr, 8);
    offset += (1 + ceil_div(std::max<Bytes>(entry_bytes, 0), kBlockBytes)) * kBlockBytes;
  }
  return entries;
}

}  // namespace

bool is_archive(std::string_view header_bytes) {
  // zip, gzip, bzip2, xz, Zstandard, 7-Zip, RAR
  constexpr std::array<std::string_view, 7> kSignatures{
      kZipLocalHeaderSignature, "\x1f\x8b",   "BZh",     "\3757zXZ",
      "\x28\xb5\x2f\xfd",       "7z\xbc\xaf", "Rar!\x1a"};
  return is_tar_header(header_bytes) ||
         std::ranges::any_of(kSignatures, [header_bytes](std::string_view signature) {
           return header_bytes.starts_with(signature);
         });
}

std::vector<fs::path> sample_archive_entries(const fs::path& archive_path) {
  const CheckedFile file(archive_path);
  std::vector<fs::path> entries =
      file.read_leading_bytes(std::ssize(kZipLocalHeaderSignature)) == kZipLocalHeaderSignature
          ? sample_zip_entries(file)
          : sample_tar_entries(archive_path);
  if (entries.empty()) entries.push_back(archive_path.stem());
  return entries;
}

}  // namespace denoise::io
