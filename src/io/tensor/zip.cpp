#include "io/tensor/zip.h"

#include <initializer_list>
#include <utility>

#include "io/deflate.h"

namespace denoise::io {
namespace {

constexpr std::string_view kZipDataDescriptorSignature = "PK\7\10";
constexpr std::string_view kZipEndRecordSignature = "PK\5\6";
constexpr std::string_view kZip64EndRecordSignature = "PK\6\6";
constexpr std::string_view kZip64LocatorSignature = "PK\6\7";
constexpr Bytes kZip64LocatorBytes = 20;
constexpr Bytes kZip64EndRecordBytes = 56;
constexpr int64_t kZip64Sentinel = UINT32_MAX;  // the value is in the Zip64 extra field
constexpr int kZip64ExtraFieldId = 1;
constexpr int kZip64Version = 45;
constexpr int kZipFlags = 0x808;     // names are UTF-8, and a data descriptor follows the data
constexpr int kDosEpochDate = 0x21;  // 1980-01-01
constexpr Bytes kMaxZipDirectoryBytes = 16 * kMiB;

void check_zip_signature(ByteCursor& cursor, std::string_view expected_signature,
                         std::string_view record_name) {
  const int64_t actual_value = cursor.read_integer(4);
  const int64_t expected_value = ByteCursor(expected_signature).read_integer(4);
  check_format(actual_value == expected_value,
               "a zip {} has the signature 0x{:08x}, expected 0x{:08x}", record_name, actual_value,
               expected_value);
}

ByteRange locate_zip_directory(const CheckedFile& file) {
  // An archive comment of up to 64 KiB may follow the end-of-central-directory record.
  const std::string trailing_bytes = file.read_trailing_bytes(65 * kKiB);
  const auto end_record_offset = static_cast<Bytes>(trailing_bytes.rfind(kZipEndRecordSignature));
  check_format(end_record_offset >= kZip64LocatorBytes,
               "expected a zip end-of-central-directory record in the last {} bytes, found none",
               trailing_bytes.size());
  ByteCursor cursor(
      std::string_view(trailing_bytes).substr(end_record_offset - kZip64LocatorBytes));
  if (cursor.read_bytes(4) != kZip64LocatorSignature) {
    cursor.skip_bytes(kZip64LocatorBytes - 4 + 12);  // to the end record's directory size
    const Bytes directory_bytes = cursor.read_integer(4);
    return {cursor.read_integer(4), directory_bytes};
  }
  cursor.skip_bytes(4);  // disk number
  const std::string end_record = file.read_bytes(cursor.read_integer(8), kZip64EndRecordBytes);
  ByteCursor record_cursor(end_record);
  check_zip_signature(record_cursor, kZip64EndRecordSignature, "end-of-central-directory record");
  record_cursor.skip_bytes(36);  // record size, versions, disk numbers and entry counts
  const Bytes directory_bytes = record_cursor.read_integer(8);
  return {record_cursor.read_integer(8), directory_bytes};
}

/// Encodes a signature and little-endian fields, each given as {value, byte count}.
std::string encode_zip_record(std::string_view signature,
                              std::initializer_list<std::pair<int64_t, int>> fields) {
  std::string record(signature);
  for (const auto& [value, byte_count] : fields) append_integer(record, value, byte_count);
  return record;
}

ZipEntry read_zip_central_header(ByteCursor& cursor) {
  check_zip_signature(cursor, kZipCentralHeaderSignature, "central directory header");
  cursor.skip_bytes(6);  // versions and flags
  ZipEntry entry;
  entry.compression_method = cursor.read_integer(2);
  cursor.skip_bytes(4);  // time and date
  entry.crc = cursor.read_integer(4);
  entry.compressed_bytes = cursor.read_integer(4);
  entry.uncompressed_bytes = cursor.read_integer(4);
  const Bytes name_bytes = cursor.read_integer(2);
  const Bytes extra_bytes = cursor.read_integer(2);
  const Bytes comment_bytes = cursor.read_integer(2);
  cursor.skip_bytes(8);  // disk number and attributes
  entry.header_offset = cursor.read_integer(4);
  entry.name = cursor.read_bytes(name_bytes);
  for (ByteCursor extra_fields(cursor.read_bytes(extra_bytes)); !extra_fields.is_at_end();) {
    const int64_t field_id = extra_fields.read_integer(2);
    ByteCursor field(extra_fields.read_bytes(extra_fields.read_integer(2)));
    for (Bytes* value :
         {&entry.uncompressed_bytes, &entry.compressed_bytes, &entry.header_offset}) {
      if (field_id == kZip64ExtraFieldId && *value == kZip64Sentinel) {
        *value = field.read_integer(8);
      }
    }
  }
  cursor.skip_bytes(comment_bytes);
  return entry;
}

}  // namespace

std::vector<ZipEntry> read_zip_directory(const CheckedFile& file) {
  const ByteRange range = locate_zip_directory(file);
  if (range.size > kMaxZipDirectoryBytes) {
    throw InputError(
        "the size of the zip central directory is {}, expected at most {}; stack the arrays",
        format_bytes(range.size), format_bytes(kMaxZipDirectoryBytes));
  }
  const std::string directory = file.read_bytes(range.offset, range.size);
  std::vector<ZipEntry> entries;
  for (ByteCursor cursor(directory); !cursor.is_at_end();) {
    entries.push_back(read_zip_central_header(cursor));
  }
  return entries;
}

ByteRange locate_zip_data(const CheckedFile& file, const ZipEntry& entry) {
  const std::string header = file.read_bytes(entry.header_offset, kZipLocalHeaderBytes);
  ByteCursor cursor(header);
  check_zip_signature(cursor, kZipLocalHeaderSignature, "local header");
  cursor.skip_bytes(22);  // fields that the central directory repeats
  const Bytes name_bytes = cursor.read_integer(2);
  const Bytes extra_bytes = cursor.read_integer(2);
  const Bytes data_offset = entry.header_offset + kZipLocalHeaderBytes + name_bytes + extra_bytes;
  const Bytes end_offset = compute_checked_offset(data_offset, entry.compressed_bytes, 1);
  check_format(end_offset <= file.size(),
               "the zip entry `{:.40}` ends at byte {}, but the file size is {}", entry.name,
               end_offset, file.size());
  return {data_offset, entry.compressed_bytes};
}

void ZipWriter::begin_entry(const std::string& name) {
  end_entry();
  write_local_header({name});
}

void ZipWriter::write_local_header(ZipEntry entry) {
  entry.header_offset = output_.size();
  current_entry_ = std::move(entry);
  const std::string& name = current_entry_->name;
  const std::string zip64_field =
      encode_zip_record({}, {{kZip64ExtraFieldId, 2}, {16, 2}, {0, 16}});
  // Like PyTorch, align the data with an "FB" extra field, whose header has 4 bytes.
  const Bytes unaligned_offset =
      output_.size() + kZipLocalHeaderBytes + std::ssize(name) + std::ssize(zip64_field) + 4;
  const auto padding_bytes = static_cast<int>(round_up(unaligned_offset, 64) - unaligned_offset);
  const std::string extra_fields =
      zip64_field + encode_zip_record("FB", {{padding_bytes, 2}, {0, padding_bytes}});
  const std::string header =
      encode_zip_record(kZipLocalHeaderSignature, {{kZip64Version, 2},
                                                   {kZipFlags, 2},
                                                   {current_entry_->compression_method, 2},
                                                   {0, 2},  // time
                                                   {kDosEpochDate, 2},
                                                   {0, 12},  // CRC-32 and sizes
                                                   {name.size(), 2},
                                                   {extra_fields.size(), 2}});
  output_.append_bytes(header + name + extra_fields);
}

void ZipWriter::append_bytes(std::span<const std::byte> bytes) {
  output_.append_bytes(bytes);
  current_entry_->uncompressed_bytes += std::ssize(bytes);
  current_entry_->compressed_bytes = current_entry_->uncompressed_bytes;
  current_entry_->crc = update_crc32(current_entry_->crc, bytes);
}

void ZipWriter::copy_entry(const CheckedFile& source_file, const ZipEntry& entry) {
  end_entry();
  write_local_header(entry);
  source_file.read_blocks(
      locate_zip_data(source_file, entry),
      [this](std::span<const std::byte> block) { output_.append_bytes(block); });
}

void ZipWriter::end_entry() {
  if (!current_entry_) return;
  const ZipEntry& entry = *current_entry_;
  output_.append_bytes(encode_zip_record(
      kZipDataDescriptorSignature,
      {{entry.crc, 4}, {entry.compressed_bytes, 8}, {entry.uncompressed_bytes, 8}}));
  const std::string zip64_field = encode_zip_record({}, {{kZip64ExtraFieldId, 2},
                                                         {24, 2},
                                                         {entry.uncompressed_bytes, 8},
                                                         {entry.compressed_bytes, 8},
                                                         {entry.header_offset, 8}});
  const std::string header = encode_zip_record(kZipCentralHeaderSignature,
                                               {{kZip64Version, 2},
                                                {kZip64Version, 2},
                                                {kZipFlags, 2},
                                                {entry.compression_method, 2},
                                                {0, 2},  // time
                                                {kDosEpochDate, 2},
                                                {entry.crc, 4},
                                                {kZip64Sentinel, 4},  // compressed size
                                                {kZip64Sentinel, 4},  // uncompressed size
                                                {entry.name.size(), 2},
                                                {zip64_field.size(), 2},
                                                {0, 10},  // comment size, disk number, attributes
                                                {kZip64Sentinel, 4}});  // local header offset
  central_directory_ += header + entry.name + zip64_field;
  ++entry_count_;
  current_entry_.reset();
}

void ZipWriter::commit() {
  end_entry();
  const Bytes directory_offset = output_.size();
  const Bytes directory_bytes = std::ssize(central_directory_);
  const std::string zip64_end_record =
      encode_zip_record(kZip64EndRecordSignature, {{kZip64EndRecordBytes - 12, 8},
                                                   {kZip64Version, 2},
                                                   {kZip64Version, 2},
                                                   {0, 8},  // disk numbers
                                                   {entry_count_, 8},
                                                   {entry_count_, 8},
                                                   {directory_bytes, 8},
                                                   {directory_offset, 8}});
  const std::string zip64_locator = encode_zip_record(
      kZip64LocatorSignature, {{0, 4}, {directory_offset + directory_bytes, 8}, {1, 4}});
  const std::string end_record =
      encode_zip_record(kZipEndRecordSignature, {{0, 4},  // disk numbers
                                                 {entry_count_, 2},
                                                 {entry_count_, 2},
                                                 {directory_bytes, 4},
                                                 {kZip64Sentinel, 4},  // directory offset
                                                 {0, 2}});             // comment size
  output_.append_bytes(central_directory_ + zip64_end_record + zip64_locator + end_record);
  output_.commit();
}

}  // namespace denoise::io
