#include <algorithm>
#include <map>

#include "io/builtin_formats.h"
#include "io/deflate.h"
#include "io/sequential_writer.h"
#include "io/tensor/array_archive.h"
#include "io/tensor/strided_array.h"

// MATLAB's level 5 MAT-file, which `save` writes by default and with -v6 and -v7: a header, then
// one data element per variable. A data element is a tag (type and size) and data, padded to 8
// bytes.
namespace denoise::io {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr Bytes kMatHeaderBytes = 128;
constexpr Bytes kMatSubsystemFieldOffset = 116;  // this field locates the data of MATLAB objects
constexpr Bytes kMatVersionFieldOffset = 124;
constexpr Bytes kMatTagBytes = 8;
constexpr Bytes kMaxMatVariableHeaderBytes = 4 * kKiB;

// Named as in the MAT-file specification.
enum MatDataType : uint8_t {
  kMiInt8 = 1,
  kMiInt32 = 5,
  kMiUint32 = 6,
  kMiSingle = 7,
  kMiMatrix = 14,
  kMiCompressed = 15
};
enum MatArrayClass : uint8_t {
  kMxCharClass = 4,
  kMxSparseClass = 5,
  kMxSingleClass = 7,
  kMxInt8Class = 8,
  kMxUint64Class = 15
};
constexpr int64_t kMatLogicalFlag = 0x200;
constexpr int64_t kMatComplexFlag = 0x800;

struct MatTag {
  int64_t data_type = 0;
  Bytes data_bytes = 0;
  Bytes padding_bytes = 0;
};

/// In the small element format, a 4-byte tag precedes up to 4 bytes of data.
MatTag read_mat_tag(ByteCursor& cursor) {
  const int64_t word = cursor.read_integer(4);
  if (const Bytes data_bytes = word >> 16; data_bytes != 0) {
    return {word & 0xffff, data_bytes, 4 - data_bytes};
  }
  const Bytes data_bytes = cursor.read_integer(4);
  return {word, data_bytes, round_up(data_bytes, 8) - data_bytes};
}

std::string_view read_mat_element(ByteCursor& cursor) {
  const MatTag tag = read_mat_tag(cursor);
  const std::string_view data = cursor.read_bytes(tag.data_bytes);
  cursor.skip_bytes(tag.padding_bytes);
  return data;
}

struct MatVariable {
  ArchiveMember member;     // name and shape are empty unless the variable is numeric
  ByteRange element_range;  // in the file, including the tag
  int64_t flags = 0;        // the low byte is the MatArrayClass
  int64_t data_type = 0;
  ByteRange data_range{};  // in `deflate_stream` if that is set, else in the file
  std::shared_ptr<const DeflateStream> deflate_stream{};
};

struct MatFile {
  bool is_big_endian = false;
  std::vector<MatVariable> variables;
};

MatVariable read_mat_variable(const fs::path& path, const CheckedFile& file, Bytes offset,
                              bool is_big_endian) {
  std::string header_bytes =
      file.read_bytes(offset, std::min(kMaxMatVariableHeaderBytes, file.size() - offset));
  ByteCursor outer_cursor(header_bytes, is_big_endian);
  const MatTag outer_tag = read_mat_tag(outer_cursor);
  MatVariable variable{.member = {},
                       .element_range = {offset, kMatTagBytes + outer_tag.data_bytes}};
  const Bytes end_offset = offset + variable.element_range.size;
  check_format(end_offset <= file.size(),
               "the variable at byte {} ends at byte {}, but the file size is {}", offset,
               end_offset, file.size());
  if (outer_tag.data_type == kMiCompressed) {
    variable.deflate_stream = std::make_shared<DeflateStream>(
        path, ByteRange{offset + kMatTagBytes, outer_tag.data_bytes}, std::nullopt);
    header_bytes = variable.deflate_stream->read_leading_bytes(kMaxMatVariableHeaderBytes);
  }
  ByteCursor cursor(header_bytes, is_big_endian);
  const MatTag matrix_tag = read_mat_tag(cursor);
  check_format(matrix_tag.data_type == kMiMatrix,
               "the element at byte {} has type {}, expected {} (miMATRIX)", offset,
               matrix_tag.data_type, int{kMiMatrix});
  if (matrix_tag.data_bytes == 0) return variable;
  variable.flags = ByteCursor(read_mat_element(cursor), is_big_endian).read_integer(4);
  if (const int64_t array_class = variable.flags & 0xff;
      array_class <= kMxSparseClass || array_class > kMxUint64Class) {
    variable.member.is_container = array_class != kMxCharClass && array_class != kMxSparseClass;
    return variable;
  }
  for (ByteCursor dimensions(read_mat_element(cursor), is_big_endian); !dimensions.is_at_end();) {
    variable.member.shape.push_back(dimensions.read_integer(4));
  }
  variable.member.name = read_mat_element(cursor);
  const MatTag data_tag = read_mat_tag(cursor);
  const Bytes data_offset = cursor.get_offset();
  check_format(data_offset + data_tag.data_bytes <= kMatTagBytes + matrix_tag.data_bytes,
               "the data of `{}` ends at byte {} of its element, whose size is {}",
               variable.member.name, data_offset + data_tag.data_bytes,
               kMatTagBytes + matrix_tag.data_bytes);
  variable.data_type = data_tag.data_type;
  variable.data_range = {(variable.deflate_stream ? 0 : offset) + data_offset, data_tag.data_bytes};
  return variable;
}

MatFile read_mat_file(const fs::path& path) {
  const CheckedFile file(path);
  MatFile mat_file{file.read_bytes(kMatHeaderBytes - 2, 2) == "MI", {}};
  for (Bytes offset = kMatHeaderBytes; offset < file.size();
       offset += mat_file.variables.back().element_range.size) {
    mat_file.variables.push_back(read_mat_variable(path, file, offset, mat_file.is_big_endian));
  }
  return mat_file;
}

ElementType get_mat_element_type(const MatVariable& variable, bool is_big_endian) {
  using enum NumberKind;
  static const std::map<int64_t, ElementType> element_types{
      {1, {kSigned, 1}},  {2, {kUnsigned, 1}}, {3, {kSigned, 2}}, {4, {kUnsigned, 2}},
      {5, {kSigned, 4}},  {6, {kUnsigned, 4}}, {7, {kFloat, 4}},  {9, {kFloat, 8}},
      {12, {kSigned, 8}}, {13, {kUnsigned, 8}}};
  const auto match = element_types.find(variable.data_type);
  const bool is_complex = (variable.flags & kMatComplexFlag) != 0;
  if (match == element_types.end() || is_complex) {
    throw InputError("`{}` has {}, expected real numbers; save it as single", variable.member.name,
                     is_complex ? "complex values" : fmt::format("type {}", variable.data_type));
  }
  return {match->second.kind, match->second.size_bytes, is_big_endian};
}

std::optional<Stack> open_mat5(const fs::path& path, const ArraySelector& selector) {
  if (selector.channel_count > 1) {
    throw InputError(
        "a MATLAB 5 file is read as 1 channel, but the model requires {}; save it with -v7.3",
        selector.channel_count);
  }
  const MatFile mat_file = read_mat_file(path);
  std::vector<ArchiveMember> members;
  members.reserve(mat_file.variables.size());
  for (const MatVariable& variable : mat_file.variables) members.push_back(variable.member);
  const auto member_index = select_archive_member(members, selector, "variable");
  if (!member_index) return std::nullopt;

  const MatVariable& variable = mat_file.variables[*member_index];
  const Shape& shape = variable.member.shape;
  const ByteRange range = variable.data_range;
  Stack stack =
      open_strided_array(path,
                         {get_mat_element_type(variable, mat_file.is_big_endian), shape,
                          compute_contiguous_strides(shape, true), range.offset,
                          range.offset + range.size, variable.deflate_stream},
                         resolve_layout(shape, selector.axis_order, MemoryOrder::kMatlab));
  stack.member = variable.member.name;
  // MATLAB stores integer-valued doubles in a narrower data type, so the array class determines the
  // storage type. The integer classes are ordered int8, uint8, int16, uint16, ...
  const int64_t class_index = (variable.flags & 0xff) - kMxInt8Class;
  stack.storage_type = class_index < 0 || (variable.flags & kMatLogicalFlag) != 0
                           ? StorageType::kFloat
                           : get_integer_storage_type(1 << (class_index / 2), class_index % 2 == 0);
  return stack;
}

/// Copies the source file, replacing the stack's variable with an uncompressed single array.
class Mat5Writer final : public SliceWriter {
 public:
  Mat5Writer(const Stack& source, const fs::path& path)
      : output_(path), layout_(get_output_layout(source)) {
    const MatFile mat_file =
        run_with_file_context(source.path, [&] { return read_mat_file(source.path); });
    is_big_endian_ = mat_file.is_big_endian;
    const auto variable =
        std::ranges::find_if(mat_file.variables, [&](const MatVariable& mat_variable) {
          return mat_variable.member.name == source.member && !mat_variable.member.shape.empty();
        });
    if (variable == mat_file.variables.end()) {
      throw InputError("{} no longer has a variable `{}`", source.path.string(), source.member);
    }
    const Bytes data_bytes =
        layout_.get_slice_count() * layout_.get_extent().get_pixel_count() * kSingleBytes;
    const Bytes padded_bytes = round_up(data_bytes, 8);
    const std::string variable_header = encode_variable_header(source, data_bytes);
    const CheckedFile source_file(source.path);
    const auto [element_offset, element_bytes] = variable->element_range;
    const Bytes element_end_offset = element_offset + element_bytes;
    const auto append_block = [this](std::span<const std::byte> block) {
      output_.append_bytes(block);
    };

    output_.append_bytes(relocate_header(
        source_file, element_offset, std::ssize(variable_header) + padded_bytes - element_bytes));
    source_file.read_blocks({kMatHeaderBytes, element_offset - kMatHeaderBytes}, append_block);
    output_.append_bytes(variable_header);
    data_offset_ = output_.reserve_bytes(data_bytes);
    output_.append_bytes(std::string(padded_bytes - data_bytes, '\0'));
    source_file.read_blocks({element_end_offset, source_file.size() - element_end_offset},
                            append_block);
  }

  /// Column-major order interleaves the slices of N x H x W, so they are written in batches.
  void write_slice(int64_t index, std::span<const float> pixels) override {
    constexpr Bytes kMaxBatchBytes = 8 * kMiB;
    const int64_t slice_count = layout_.get_slice_count();
    const int64_t pixel_count = std::ssize(pixels);
    const int64_t max_batch_size =
        layout_.has_slices_last() ? 1 : ceil_div(kMaxBatchBytes, pixel_count * kSingleBytes);
    const int64_t first_index = index - index % max_batch_size;
    const int64_t batch_size = std::min(max_batch_size, slice_count - first_index);
    batch_.resize(batch_size * pixel_count);
    transpose_slice(pixels, layout_.get_extent(), &batch_[index - first_index], batch_size);
    if (index + 1 < first_index + batch_size) return;

    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(batch_));
    for (size_t offset = 0; is_big_endian_ && offset < bytes.size(); offset += kSingleBytes) {
      std::ranges::reverse(bytes.subspan(offset, kSingleBytes));
    }
    if (layout_.has_slices_last() || batch_size == slice_count) {
      output_.overwrite_bytes(data_offset_ + first_index * pixel_count * kSingleBytes, bytes);
      return;
    }
    const Bytes run_bytes = batch_size * kSingleBytes;
    for (int64_t i = 0; i < pixel_count; ++i) {
      output_.overwrite_bytes(data_offset_ + (i * slice_count + first_index) * kSingleBytes,
                              bytes.subspan(i * run_bytes, run_bytes));
    }
  }

  void commit() override { output_.commit(); }

 private:
  static constexpr Bytes kSingleBytes = sizeof(float);

  [[nodiscard]] std::string encode_words(const std::vector<int64_t>& words) const {
    std::string bytes;
    for (const int64_t word : words) append_integer(bytes, word, 4, is_big_endian_);
    return bytes;
  }

  [[nodiscard]] std::string encode_element(MatDataType data_type, std::string data) const {
    const Bytes data_bytes = std::ssize(data);
    data.resize(round_up(data_bytes, 8));
    return encode_words({data_type, data_bytes}) + data;
  }

  /// The bytes of the variable's element that precede its values.
  [[nodiscard]] std::string encode_variable_header(const Stack& source, Bytes data_bytes) const {
    const std::string fields = encode_element(kMiUint32, encode_words({kMxSingleClass, 0})) +
                               encode_element(kMiInt32, encode_words(layout_.shape)) +
                               encode_element(kMiInt8, source.member) +
                               encode_words({kMiSingle, data_bytes});
    const Bytes matrix_bytes = std::ssize(fields) + round_up(data_bytes, 8);
    if (matrix_bytes > UINT32_MAX) {
      throw InputError(
          "{}: `{}` requires {} as single, but the format's limit is 4 GiB; save it with -v7.3",
          source.path.string(), source.member, format_bytes(matrix_bytes));
    }
    return encode_words({kMiMatrix, matrix_bytes}) + fields;
  }

  /// The file header after all data beyond `element_offset` has moved by `shift_bytes`.
  [[nodiscard]] std::string relocate_header(const CheckedFile& source_file, Bytes element_offset,
                                            Bytes shift_bytes) const {
    std::string header = source_file.read_leading_bytes(kMatHeaderBytes);
    const Bytes subsystem_offset =
        ByteCursor(header.substr(kMatSubsystemFieldOffset), is_big_endian_).read_integer(8);
    // Without subsystem data, the field contains zeros or spaces.
    if (subsystem_offset <= element_offset || subsystem_offset >= source_file.size()) return header;
    std::string field;
    append_integer(field, subsystem_offset + shift_bytes, 8, is_big_endian_);
    return header.replace(kMatSubsystemFieldOffset, field.size(), field);
  }

  SequentialWriter output_;
  ArrayLayout layout_;
  bool is_big_endian_ = false;
  Bytes data_offset_ = 0;
  std::vector<float> batch_;
};

bool is_mat5(std::string_view header_bytes) {
  if (!header_bytes.starts_with("MATLAB") || std::ssize(header_bytes) < kMatHeaderBytes) {
    return false;
  }
  const std::string_view version = header_bytes.substr(kMatVersionFieldOffset, 4);
  return version == "\0\1IM"sv || version == "\1\0MI"sv;
}

}  // namespace

Format get_mat5_format() {
  return {
      "MATLAB", {".mat"}, is_mat5, open_each_archive<open_mat5>, create_slice_writer<Mat5Writer>};
}

}  // namespace denoise::io
