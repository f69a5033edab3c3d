#include "io/dicom/parser.h"

#include <gdcmReader.h>
#include <gdcmTrace.h>
#include <zlib.h>

#include <charconv>
#include <cmath>
#include <cstring>
#include <fstream>
#include <mutex>
#include <sstream>

#include "core/error.h"
#include "platform/files.h"

namespace denoise::io::dicom {
namespace {

std::string_view get_value_bytes(const gdcm::DataSet& dataset, Tag tag) {
  const gdcm::ByteValue* value = dataset.GetDataElement(gdcm::Tag(tag)).GetByteValue();
  if (value == nullptr) return {};
  return {value->GetPointer(), value->GetLength()};
}

std::string trim_padding(std::string_view value) {
  constexpr std::string_view kPaddingCharacters(" \0", 2);
  const size_t first_index = value.find_first_not_of(kPaddingCharacters);
  if (first_index == std::string_view::npos) return {};
  const size_t last_index = value.find_last_not_of(kPaddingCharacters);
  return std::string(value.substr(first_index, last_index + 1 - first_index));
}

/// Returns the offset of the data set if the transfer syntax is Deflated Explicit VR Little Endian.
std::optional<size_t> find_deflated_dataset(std::istream& stream) {
  constexpr std::string_view kDeflatedSyntaxUid = "1.2.840.10008.1.2.1.99";
  std::string header_bytes(4 * kKiB, '\0');
  stream.rdbuf()->sgetn(header_bytes.data(), std::ssize(header_bytes));
  stream.rdbuf()->pubseekpos(0);
  // The file meta information starts with its group length, after the optional preamble and "DICM".
  const size_t length_offset = header_bytes.compare(128, 4, "DICM") == 0 ? 140 : 8;
  uint32_t group_length = 0;
  std::memcpy(&group_length, &header_bytes[length_offset], sizeof group_length);
  const size_t dataset_offset = length_offset + sizeof group_length + group_length;
  if (header_bytes.find(kDeflatedSyntaxUid) >= dataset_offset) return std::nullopt;
  return dataset_offset;
}

/// Whether the raw deflate stream at `offset` of `content` decodes up to its final block.
bool is_deflate_stream_complete(std::string content, size_t offset) {
  z_stream stream{};
  if (offset >= content.size() || inflateInit2(&stream, -MAX_WBITS) != Z_OK) return false;
  stream.next_in = reinterpret_cast<Bytef*>(&content[offset]);
  stream.avail_in = static_cast<uInt>(content.size() - offset);
  std::vector<Bytef> scratch(64 * kKiB);
  int status = Z_OK;
  while (status == Z_OK) {
    stream.next_out = scratch.data();
    stream.avail_out = static_cast<uInt>(scratch.size());
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  return status == Z_STREAM_END;
}

ParseResult parse_stream(std::istream& stream, ParseMode mode) {
  const gdcm::Tag last_tag(kPixelData);
  gdcm::Reader reader;
  reader.SetStream(stream);
  ParseResult result{&reader.GetFile()};
  try {
    result.is_complete = mode == ParseMode::kSkipPixelData
                             ? reader.ReadUpToTag(last_tag, {last_tag})
                             : reader.ReadUpToTag(last_tag);
    result.end_offset = stream.rdbuf()->pubseekoff(0, std::ios::cur);
  } catch (const std::exception&) {
    result.is_complete = false;
  }
  return result;
}

}  // namespace

ParseResult parse_file(const std::filesystem::path& path, ParseMode mode) {
  static std::once_flag disable_trace_flag;
  std::call_once(disable_trace_flag, [] {
    gdcm::Trace::WarningOff();
    gdcm::Trace::ErrorOff();
  });
  std::ifstream stream(path, std::ios::binary);
  if (!stream) {
    throw InputError("cannot read {}: {}", path.string(), std::generic_category().message(errno));
  }
  // For a truncated file, GDCM pads the pixel data or, in Debian's build, aborts. The stream
  // therefore throws at end of file. GDCM reads ahead in a deflated file, so the deflate stream is
  // validated first instead.
  if (const auto dataset_offset = find_deflated_dataset(stream)) {
    if (is_deflate_stream_complete(platform::read_file(path), *dataset_offset)) {
      return parse_stream(stream, ParseMode::kReadPixelData);
    }
    return {new gdcm::File};  // reference-counted by gdcm::SmartPointer
  }
  stream.exceptions(std::ios::eofbit | std::ios::failbit | std::ios::badbit);
  return parse_stream(stream, mode);
}

std::string get_string(const gdcm::DataSet& dataset, Tag tag) {
  return trim_padding(get_value_bytes(dataset, tag));
}

std::vector<double> get_numbers(const gdcm::DataSet& dataset, Tag tag) {
  std::vector<double> values;
  std::istringstream tokens(get_string(dataset, tag));
  for (std::string token; std::getline(tokens, token, '\\');) {
    token = trim_padding(token);
    const char* token_end = token.data() + token.size();
    double value = 0;
    const auto [parsed_end, error_code] =
        std::from_chars(token.data() + (token.starts_with('+') ? 1 : 0), token_end, value);
    if (error_code != std::errc{} || parsed_end != token_end || !std::isfinite(value)) return {};
    values.push_back(value);
  }
  return values;
}

std::optional<uint16_t> get_uint16(const gdcm::DataSet& dataset, Tag tag) {
  const std::string_view bytes = get_value_bytes(dataset, tag);
  uint16_t value = 0;
  if (bytes.size() < sizeof value) return std::nullopt;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

gdcm::SmartPointer<gdcm::SequenceOfItems> get_sequence(const gdcm::DataSet& dataset, Tag tag) {
  const auto sequence = dataset.GetDataElement(gdcm::Tag(tag)).GetValueAsSQ();
  if (sequence.GetPointer() == nullptr) return new gdcm::SequenceOfItems;
  return sequence;
}

}  // namespace denoise::io::dicom
