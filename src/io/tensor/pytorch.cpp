#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "io/builtin_formats.h"
#include "io/tensor/pickle.h"
#include "io/tensor/strided_array.h"
#include "io/tensor/zip.h"

// Files written by torch.save: a pickle that describes the tensors, and their raw storages.
namespace denoise::io {
namespace {

namespace fs = std::filesystem;

/// The pickled magic number of a legacy file, which follows the protocol opcode.
constexpr std::string_view kPytorchLegacyMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr Bytes kMaxPickleBytes = 16 * kMiB;

/// The arguments of torch._utils._rebuild_tensor_v2 and _v3. Only _v3 has a dtype.
enum RebuildTensorArgument : uint8_t {
  kStorageArgument = 0,
  kOffsetArgument = 1,
  kShapeArgument = 2,
  kStridesArgument = 3,
  kDTypeArgument = 6,
};

/// `type_name` is a storage class, or a dtype that has no storage class.
ElementType get_pytorch_element_type(std::string_view type_name) {
  using enum NumberKind;
  static const std::map<std::string_view, ElementType> element_types{
      {"FloatStorage", {kFloat, 4}},      {"DoubleStorage", {kFloat, 8}},
      {"HalfStorage", {kFloat, 2}},       {"BFloat16Storage", {kBFloat, 2}},
      {"CharStorage", {kSigned, 1}},      {"ShortStorage", {kSigned, 2}},
      {"IntStorage", {kSigned, 4}},       {"LongStorage", {kSigned, 8}},
      {"ByteStorage", {kUnsigned, 1}},    {"BoolStorage", {kUnsigned, 1}},
      {"UntypedStorage", {kUnsigned, 1}}, {"uint16", {kUnsigned, 2}},
      {"uint32", {kUnsigned, 4}},         {"uint64", {kUnsigned, 8}}};
  const auto match = element_types.find(type_name);
  if (match == element_types.end()) {
    throw InputError(
        "a tensor has the type `{:.40}`, expected an integer or floating-point type; save it as "
        "float32",
        type_name);
  }
  return match->second;
}

Shape parse_integer_tuple(const Pickle::Object& tuple) {
  constexpr size_t kMaxAxisCount = 64;
  check_format(tuple.items.size() <= kMaxAxisCount, "a tensor has {} axes, expected at most {}",
               tuple.items.size(), kMaxAxisCount);
  Shape values;
  for (const Pickle::Object* item : tuple.items) values.push_back(item->get_integer());
  return values;
}

/// The _rebuild_tensor call that represents `object`, or null if it is not a tensor or parameter.
const Pickle::Object* find_rebuild_call(const Pickle::Object& object) {
  if (object.kind != Pickle::Kind::kCall) return nullptr;
  const Pickle::Object& call =
      object.text == "_rebuild_parameter" ? object.get_argument(0) : object;
  return call.text == "_rebuild_tensor_v2" || call.text == "_rebuild_tensor_v3" ? &call : nullptr;
}

std::string format_dictionary_key(const Pickle::Object& key) {
  constexpr size_t kMaxKeyLength = 200;
  return key.kind == Pickle::Kind::kString ? std::string(key.text.substr(0, kMaxKeyLength))
                                           : std::to_string(key.integer);
}

/// Returns the name and the rebuild call of `root` if it is a tensor, or else of one of the tensors
/// in that dictionary, list or tuple.
std::pair<std::string, const Pickle::Object*> select_tensor(const Pickle::Object& root,
                                                            const ArraySelector& selector) {
  if (const Pickle::Object* tensor = find_rebuild_call(root)) return {"", tensor};
  std::vector<std::string> tensor_names;
  std::vector<const Pickle::Object*> tensors;
  const size_t item_stride = root.is_dictionary ? 2 : 1;
  for (size_t index = item_stride - 1; index < root.items.size(); index += item_stride) {
    const Pickle::Object* tensor = find_rebuild_call(root.get_item(index));
    if (tensor == nullptr) continue;
    if (!is_stack_shape(parse_integer_tuple(tensor->get_argument(kShapeArgument)),
                        selector.channel_count))
      continue;
    tensor_names.push_back(root.is_dictionary ? format_dictionary_key(root.get_item(index - 1))
                                              : std::to_string(index));
    tensors.push_back(tensor);
  }
  const std::string name = select_member(tensor_names, selector.name, "tensor");
  return {name, tensors[std::ranges::find(tensor_names, name) - tensor_names.begin()]};
}

// The persistent ID of a storage is ("storage", class, key, device, element count).
std::string_view get_storage_key(const Pickle::Object& storage) {
  return storage.get_argument(2).text;
}
ElementType get_storage_element_type(const Pickle::Object& storage) {
  return get_pytorch_element_type(storage.get_argument(1).text);
}

/// `locate_storage` maps a storage key to its range in the file. A tensor that is a view uses a
/// subset of that range.
Stack open_pytorch_tensor(const fs::path& path, const Pickle& pickle, const ArraySelector& selector,
                          bool is_big_endian,
                          const std::function<ByteRange(std::string_view)>& locate_storage) {
  const auto [name, tensor] = select_tensor(pickle.get_root(), selector);
  const Pickle::Object& storage = tensor->get_argument(kStorageArgument);
  ElementType element_type =
      tensor->text.ends_with("v3")
          ? get_pytorch_element_type(tensor->get_argument(kDTypeArgument).text)
          : get_storage_element_type(storage);
  element_type.is_big_endian = is_big_endian;
  const ByteRange range = locate_storage(get_storage_key(storage));
  const StridedArray array{
      element_type, parse_integer_tuple(tensor->get_argument(kShapeArgument)),
      parse_integer_tuple(tensor->get_argument(kStridesArgument)),
      compute_checked_offset(range.offset, tensor->get_argument(kOffsetArgument).get_integer(),
                             element_type.size_bytes),
      range.offset + range.size};
  Stack stack = open_strided_array(path, array, selector);
  stack.member = name;
  return stack;
}

Stack open_pytorch_zip(const fs::path& path, const CheckedFile& file,
                       const ArraySelector& selector) {
  std::map<std::string, ZipEntry> entries;  // by name, without the archive's root directory
  for (const ZipEntry& entry : read_zip_directory(file)) {
    entries[entry.name.substr(entry.name.find('/') + 1)] = entry;
  }
  const auto locate_entry = [&](const std::string& name) {
    const auto match = entries.find(name);
    check_format(match != entries.end(), "the zip entry `{:.40}` is missing", name);
    if (match->second.compression_method != ZipEntry::kStored) {
      throw InputError(
          "the zip entry `{:.40}` has compression method {}, expected 0 (stored); load the file "
          "and save it again with torch.save",
          name, match->second.compression_method);
    }
    return locate_zip_data(file, match->second);
  };
  const auto read_entry = [&](const std::string& name) {
    const ByteRange range = locate_entry(name);
    if (range.size > kMaxPickleBytes) {
      throw InputError(
          "the size of the zip entry `{}` is {}, expected at most {}; convert arrays to tensors "
          "with torch.from_numpy before saving",
          name, format_bytes(range.size), format_bytes(kMaxPickleBytes));
    }
    return file.read_bytes(range.offset, range.size);
  };
  const std::string pickle_data = read_entry("data.pkl");
  ByteCursor cursor(pickle_data);
  return open_pytorch_tensor(
      path, Pickle(cursor), selector,
      entries.contains("byteorder") && read_entry("byteorder") == "big",
      [&](std::string_view key) { return locate_entry("data/" + std::string(key)); });
}

/// A legacy file has five pickles (magic number, protocol version, system information, the saved
/// object, storage keys), followed by the element count and the data of each storage.
Stack open_pytorch_legacy(const fs::path& path, const CheckedFile& file,
                          const ArraySelector& selector) {
  const std::string header_bytes = file.read_leading_bytes(kMaxPickleBytes);
  ByteCursor cursor(header_bytes);
  for (int i = 0; i < 3; ++i) const Pickle skipped_pickle(cursor);
  const Pickle pickle(cursor);
  const Pickle storage_keys(cursor);
  std::map<std::string_view, int> element_bytes_by_key;
  for (const Pickle::Object& object : pickle.get_objects()) {
    if (object.kind == Pickle::Kind::kPersistentId && object.get_argument(0).text == "storage") {
      element_bytes_by_key[get_storage_key(object)] = get_storage_element_type(object).size_bytes;
    }
  }
  return open_pytorch_tensor(path, pickle, selector, false, [&](std::string_view requested_key) {
    Bytes offset = cursor.get_offset();
    for (size_t index = 0;; ++index) {
      const std::string_view key = storage_keys.get_root().get_item(index).text;
      const int64_t element_count = ByteCursor(file.read_bytes(offset, 8)).read_integer(8);
      const Bytes data_offset = offset + 8;
      offset = compute_checked_offset(data_offset, element_count, element_bytes_by_key[key]);
      check_format(offset <= file.size(),
                   "storage `{:.40}` ends at byte {}, but the file size is {}", key, offset,
                   file.size());
      if (key == requested_key) return ByteRange{data_offset, offset - data_offset};
    }
  });
}

Stack open_pytorch(const fs::path& path, const OpenOptions& options) {
  return run_with_file_context(path, [&] {
    const CheckedFile file(path);
    const ArraySelector selector = options.parse_array_selector();
    return file.read_leading_bytes(4) == kZipLocalHeaderSignature
               ? open_pytorch_zip(path, file, selector)
               : open_pytorch_legacy(path, file, selector);
  });
}

bool is_pytorch(std::string_view header_bytes) {
  return header_bytes.starts_with(kZipLocalHeaderSignature)
             ? header_bytes.substr(0, 512).find("/data.pkl") != std::string_view::npos
             : header_bytes.starts_with('\x80') &&
                   header_bytes.substr(0, 32).find(kPytorchLegacyMagic) != std::string_view::npos;
}

/// Pickles a float32 tensor as torch.save does. Its storage has the key "0" and contains contiguous
/// row-major slices, so a tensor with its slices or channels last is a permuted view.
std::string encode_tensor_pickle(const ArrayLayout& layout) {
  const auto encode_string = [](std::string_view text) {
    std::string encoded = "X";  // BINUNICODE
    append_integer(encoded, std::ssize(text), 4);
    return encoded.append(text);
  };
  const auto encode_integers = [](const Shape& values) {
    std::string encoded;
    for (const int64_t value : values) {
      encoded += "\x8a\x08";  // LONG1 with 8 bytes
      append_integer(encoded, value, 8);
    }
    return encoded;
  };
  const Extent extent = layout.get_extent();
  const int64_t slice_element_count = layout.get_channel_count() * extent.get_pixel_count();
  Shape strides = layout.has_slices_last() || layout.channel_axis
                      ? layout.make_coordinates(slice_element_count, extent.width, 1, 1)
                      : compute_contiguous_strides(layout.shape, false);
  if (layout.channel_axis) strides[*layout.channel_axis] = extent.get_pixel_count();
  return fmt::format(
      "{}ctorch._utils\n_rebuild_tensor_v2\n(({}ctorch\nFloatStorage\n{}{}{}tQ{}({}t({}t{}"
      "ccollections\nOrderedDict\n)RtR.",
      "\x80\x02", encode_string("storage"), encode_string("0"), encode_string("cpu"),
      encode_integers({layout.get_slice_count() * slice_element_count}), encode_integers({0}),
      encode_integers(layout.shape), encode_integers(strides), "\x89");
}

class PytorchWriter final : public SliceWriter {
 public:
  PytorchWriter(const Stack& source, const fs::path& path) : output_(path) {
    // The storage is the last entry, to which write_slice appends.
    const std::array<std::pair<const char*, std::string>, 4> entries{
        {{"data.pkl", encode_tensor_pickle(get_output_layout(source))},
         {"byteorder", "little"},
         {"version", "3\n"},
         {"data/0", ""}}};
    for (const auto& [name, content] : entries) {
      output_.begin_entry(fmt::format("archive/{}", name));
      output_.append_bytes(std::as_bytes(std::span(content)));
    }
  }

  void write_slice(int64_t /*index*/, std::span<const float> pixels) override {
    output_.append_bytes(std::as_bytes(pixels));
  }
  void commit() override { output_.commit(); }

 private:
  ZipWriter output_;
};

}  // namespace

Format get_pytorch_format() {
  return {"PyTorch",
          {".pt", ".pth"},
          is_pytorch,
          open_each_file<open_pytorch>,
          create_slice_writer<PytorchWriter>,
          /*has_channel_axis=*/true};
}

}  // namespace denoise::io
