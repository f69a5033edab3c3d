#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "io/builtin_formats.h"
#include "io/deflate.h"
#include "io/tensor/array_archive.h"
#include "io/tensor/strided_array.h"
#include "io/tensor/zip.h"

// NumPy's .npy format, and .npz, which is a zip archive of .npy files.
namespace denoise::io {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kNpySignature = "\x93NUMPY";
constexpr std::string_view kNpyExtension = ".npy";
constexpr Bytes kMaxNpyHeaderBytes = 64 * kKiB;

std::string_view trim_leading_spaces(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(' '), text.size()));
}

struct NpyHeader {
  std::string dictionary;  // a Python dict literal
  Bytes data_offset = 0;

  /// A cursor at the value of `key`.
  [[nodiscard]] ByteCursor find_value(std::string_view key) const {
    const size_t key_offset = dictionary.find(key);
    check_format(key_offset != std::string::npos, "the NumPy header has no key `{}`", key);
    ByteCursor cursor(std::string_view(dictionary).substr(key_offset));
    cursor.read_until(':');
    return ByteCursor(trim_leading_spaces(cursor.get_remaining()));
  }
};

NpyHeader parse_npy_header(std::string_view header_bytes) {
  ByteCursor cursor(header_bytes);
  check_format(cursor.read_bytes(std::ssize(kNpySignature)) == kNpySignature,
               "the NumPy header does not start with the signature \\x93NUMPY");
  const bool is_version_1 = cursor.read_bytes(2).front() == 1;
  const std::string_view dictionary = cursor.read_bytes(cursor.read_integer(is_version_1 ? 2 : 4));
  return {std::string(dictionary), cursor.get_offset()};
}

/// Parses a dtype such as '<f4'.
ElementType parse_npy_dtype(const NpyHeader& header) {
  ByteCursor cursor = header.find_value("descr");
  const char quote = cursor.read_bytes(1).front();
  const std::string_view dtype = quote == '[' ? "structured" : cursor.read_until(quote);
  if (dtype.size() != 3 || std::string_view("fiu").find(dtype[1]) == std::string_view::npos) {
    throw InputError(
        "the dtype is `{:.20}`, expected an integer or floating-point type; save it as float32",
        dtype);
  }
  const NumberKind integer_kind = dtype[1] == 'i' ? NumberKind::kSigned : NumberKind::kUnsigned;
  return {dtype[1] == 'f' ? NumberKind::kFloat : integer_kind, dtype[2] - '0', dtype[0] == '>'};
}

/// Parses "(3, 362, 362)", and Python 2's "(3L, 362L, 362L)".
Shape parse_npy_shape(const NpyHeader& header) {
  ByteCursor cursor = header.find_value("shape");
  const std::string_view first_character = cursor.read_bytes(1);
  check_format(first_character == "(", "the NumPy shape starts with `{}`, expected `(`",
               first_character);
  const std::string axis_lengths = std::string(cursor.read_until(')')) + ',';
  Shape shape;
  for (ByteCursor length_cursor(axis_lengths); !length_cursor.is_at_end();) {
    const std::string_view text = trim_leading_spaces(length_cursor.read_until(','));
    if (text.empty()) continue;
    check_format(std::from_chars(text.begin(), text.end(), shape.emplace_back()).ec == std::errc{},
                 "the NumPy shape contains `{:.20}`, expected a 64-bit integer", text);
  }
  return shape;
}

/// `range` covers the .npy content, including its header.
StridedArray create_npy_array(const NpyHeader& header, ByteRange range) {
  const Shape shape = parse_npy_shape(header);
  const bool is_column_major = header.find_value("fortran_order").read_bytes(1) == "T";
  return {parse_npy_dtype(header), shape, compute_contiguous_strides(shape, is_column_major),
          range.offset + header.data_offset, compute_checked_offset(range.offset, range.size, 1)};
}

Stack open_npy(const fs::path& path, const OpenOptions& options) {
  return run_with_file_context(path, [&] {
    const CheckedFile file(path);
    const StridedArray array = create_npy_array(
        parse_npy_header(file.read_leading_bytes(kMaxNpyHeaderBytes)), {0, file.size()});
    return open_strided_array(path, array, options.parse_array_selector());
  });
}

struct NpzEntry {
  NpyHeader header;
  ByteRange range;  // in `deflate_stream` if that is set, else in the file
  std::shared_ptr<const DeflateStream> deflate_stream{};
};

NpzEntry read_npz_entry(const fs::path& path, const CheckedFile& file, const ZipEntry& entry) {
  const ByteRange range = locate_zip_data(file, entry);
  if (entry.compression_method == ZipEntry::kStored) {
    const Bytes read_byte_count = std::min(range.size, kMaxNpyHeaderBytes);
    return {parse_npy_header(file.read_bytes(range.offset, read_byte_count)), range};
  }
  if (entry.compression_method != ZipEntry::kDeflated) {
    throw InputError(
        "`{}` has zip compression method {}, expected 0 (stored) or 8 (deflated); save it with "
        "numpy.savez or numpy.savez_compressed",
        entry.name, entry.compression_method);
  }
  const auto stream = std::make_shared<DeflateStream>(path, range, entry.crc);
  return {parse_npy_header(stream->read_leading_bytes(kMaxNpyHeaderBytes)),
          {0, entry.uncompressed_bytes},
          stream};
}

std::optional<Stack> open_npz(const fs::path& path, const ArraySelector& selector) {
  const CheckedFile file(path);
  std::vector<NpzEntry> npz_entries;
  std::vector<ArchiveMember> members;
  for (const ZipEntry& entry : read_zip_directory(file)) {
    if (!entry.name.ends_with(kNpyExtension)) continue;
    const NpyHeader& header = npz_entries.emplace_back(read_npz_entry(path, file, entry)).header;
    members.push_back({entry.name.substr(0, entry.name.size() - kNpyExtension.size()),
                       parse_npy_shape(header),
                       header.find_value("descr").get_remaining().starts_with("'|O")});
  }
  const auto member_index = select_archive_member(members, selector, "array");
  if (!member_index) return std::nullopt;
  const NpzEntry& selected_entry = npz_entries[*member_index];
  StridedArray array = create_npy_array(selected_entry.header, selected_entry.range);
  array.deflate_stream = selected_entry.deflate_stream;
  Stack stack = open_strided_array(path, array, selector);
  stack.member = members[*member_index].name;
  return stack;
}

/// Streams a float32 array to `Output`, a SequentialWriter or a ZipWriter. H x W x N is written in
/// Fortran order, in which each slice is contiguous.
template <typename Output>
class NpyWriter : public SliceWriter {
 public:
  NpyWriter(const Stack& source, const fs::path& path)
      : output_(path), layout_(get_output_layout(source)) {}

  void write_slice(int64_t index, std::span<const float> pixels) override {
    if (index == 0) append_header();
    if (layout_.has_slices_last()) {
      transposed_pixels_.resize(pixels.size());
      transpose_slice(pixels, layout_.get_extent(), transposed_pixels_.data());
      pixels = transposed_pixels_;
    } else if (layout_.has_channels_last()) {
      transposed_pixels_.resize(pixels.size());
      transpose_slice(
          pixels,
          {layout_.get_channel_count(), static_cast<int>(layout_.get_extent().get_pixel_count())},
          transposed_pixels_.data());
      pixels = transposed_pixels_;
    }
    output_.append_bytes(std::as_bytes(pixels));
  }

  void commit() override { output_.commit(); }

 protected:
  Output& get_output() { return output_; }

 private:
  void append_header() {
    constexpr int kDictionaryBytes = 118;  // a multiple of 64 together with the 10-byte prefix
    const std::string dictionary =
        fmt::format("{{'descr': '<f4', 'fortran_order': {}, 'shape': ({})}}",
                    layout_.has_slices_last() ? "True" : "False", fmt::join(layout_.shape, ", "));
    std::string header(kNpySignature);
    append_integer(header, 1, 2);  // version 1.0
    append_integer(header, kDictionaryBytes, 2);
    header += fmt::format("{:{}}\n", dictionary, kDictionaryBytes - 1);
    output_.append_bytes(std::as_bytes(std::span(header)));
  }

  Output output_;
  ArrayLayout layout_;
  std::vector<float> transposed_pixels_;
};

/// Copies the source archive, replacing the stack's entry with an uncompressed one.
class NpzWriter final : public NpyWriter<ZipWriter> {
 public:
  NpzWriter(const Stack& source, const fs::path& path)
      : NpyWriter(source, path),
        source_file_(source.path),
        entries_(run_with_file_context(source.path,
                                       [this] { return read_zip_directory(source_file_); })) {
    const std::string entry_name = source.member + std::string(kNpyExtension);
    for (; entry_index_ < entries_.size(); ++entry_index_) {
      if (entries_[entry_index_].name == entry_name) break;
      get_output().copy_entry(source_file_, entries_[entry_index_]);
    }
    get_output().begin_entry(entry_name);
  }

  void commit() override {
    while (++entry_index_ < entries_.size()) {
      get_output().copy_entry(source_file_, entries_[entry_index_]);
    }
    NpyWriter::commit();
  }

 private:
  CheckedFile source_file_;
  std::vector<ZipEntry> entries_;
  size_t entry_index_ = 0;
};

bool is_npy(std::string_view header_bytes) { return header_bytes.starts_with(kNpySignature); }

/// Whether `header_bytes` starts a zip archive whose first entry is a .npy file.
bool is_npz(std::string_view header_bytes) {
  if (!header_bytes.starts_with(kZipLocalHeaderSignature) ||
      std::ssize(header_bytes) < kZipLocalHeaderBytes) {
    return false;
  }
  const Bytes name_bytes =
      ByteCursor(header_bytes.substr(kZipLocalHeaderBytes - 4)).read_integer(2);
  return header_bytes.substr(kZipLocalHeaderBytes, name_bytes).ends_with(kNpyExtension);
}

}  // namespace

Format get_npy_format() {
  return {"NumPy",
          {kNpyExtension},
          is_npy,
          open_each_file<open_npy>,
          create_slice_writer<NpyWriter<SequentialWriter>>,
          /*has_channel_axis=*/true};
}

Format get_npz_format() {
  return {"NumPy archive",
          {".npz"},
          is_npz,
          open_each_archive<open_npz>,
          create_slice_writer<NpzWriter>,
          /*has_channel_axis=*/true};
}

}  // namespace denoise::io
