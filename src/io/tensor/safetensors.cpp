#include "io/tensor/safetensors.h"

#include <ATen/ops/empty.h>
#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>

#include "core/bytes.h"
#include "core/error.h"
#include "io/parsing.h"

namespace denoise::io {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

/// The file starts with the size of its JSON header.
using HeaderSizeField = std::array<char, sizeof(int64_t)>;
constexpr Bytes kHeaderSizeFieldBytes = sizeof(HeaderSizeField);
constexpr Bytes kMaxJsonHeaderBytes = 16 * kMiB;

struct SafetensorsDType {
  std::string_view name;
  at::ScalarType scalar_type;
};

constexpr std::array<SafetensorsDType, 8> kSafetensorsDTypes{{
    {"F32", at::kFloat},
    {"F64", at::kDouble},
    {"F16", at::kHalf},
    {"BF16", at::kBFloat16},
    {"I64", at::kLong},
    {"I32", at::kInt},
    {"U8", at::kByte},
    {"BOOL", at::kBool},
}};

std::string format_dtype_names() {
  std::array<std::string_view, kSafetensorsDTypes.size()> names;
  std::ranges::transform(kSafetensorsDTypes, names.begin(), &SafetensorsDType::name);
  return fmt::format("{}", fmt::join(names, ", "));
}

std::string get_errno_message() { return std::generic_category().message(errno); }

std::string encode_json_header(const std::map<std::string, at::Tensor>& tensors) {
  nlohmann::json header{{"__metadata__", {{"format", "pt"}}}};
  size_t end_offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const auto* dtype =
        std::ranges::find(kSafetensorsDTypes, tensor.scalar_type(), &SafetensorsDType::scalar_type);
    if (dtype == kSafetensorsDTypes.end()) {
      throw Error("cannot save tensor `{}`: its dtype is {}, expected one of {}", name,
                  c10::toString(tensor.scalar_type()), format_dtype_names());
    }
    const size_t begin_offset = std::exchange(end_offset, end_offset + tensor.nbytes());
    header[name] = {{"dtype", dtype->name},
                    {"shape", tensor.sizes().vec()},
                    {"data_offsets", {begin_offset, end_offset}}};
  }
  std::string text = header.dump();
  text.resize(round_up(std::ssize(text), kHeaderSizeFieldBytes), ' ');
  return text;
}

/// Returns nullopt if `shape` has a negative length or the size overflows.
std::optional<Bytes> compute_tensor_bytes(const std::vector<int64_t>& shape, at::ScalarType dtype) {
  auto size_bytes = static_cast<Bytes>(c10::elementSize(dtype));
  for (const int64_t length : shape) {
    // An empty tensor still has strides, which must not overflow either.
    if (length < 0 ||
        __builtin_mul_overflow(size_bytes, std::max<int64_t>(1, length), &size_bytes)) {
      return std::nullopt;
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : size_bytes;
}

}  // namespace

void write_safetensors(const fs::path& path, const std::map<std::string, at::Tensor>& tensors) {
  const std::string header = encode_json_header(tensors);
  std::ofstream file(path, std::ios::binary);
  file.write(std::bit_cast<HeaderSizeField>(header.size()).data(), kHeaderSizeFieldBytes) << header;
  for (const auto& [name, tensor] : tensors) {
    if (!file) break;
    const at::Tensor host_tensor = tensor.cpu().contiguous();
    file.write(static_cast<const char*>(host_tensor.const_data_ptr()),
               static_cast<std::streamsize>(host_tensor.nbytes()));
  }
  if (file) file.close();
  if (!file) throw Error("cannot write {}: {}", path.string(), get_errno_message());
}

SafetensorsFile::SafetensorsFile(fs::path path) : path_(std::move(path)) {
  if (fs::is_directory(path_)) {
    throw InputError("{} is a directory, expected a .safetensors file", path_.string());
  }
  std::ifstream file(path_, std::ios::binary);
  if (!file) throw InputError("cannot read {}: {}", path_.string(), get_errno_message());
  HeaderSizeField size_field{};
  file.read(size_field.data(), kHeaderSizeFieldBytes);
  const auto header_bytes = std::bit_cast<int64_t>(size_field);
  if (header_bytes < 2 || header_bytes > kMaxJsonHeaderBytes || file.peek() != '{') {
    throw InputError(
        "{0} is not a safetensors file; convert a PyTorch state_dict with "
        "`scripts/convert_weights.py {0} model.safetensors`",
        path_.string());
  }
  std::string header_text(header_bytes, ' ');
  file.read(header_text.data(), header_bytes);
  run_with_file_context(path_, [&] {
    try {
      parse_header(header_text);
    } catch (const nlohmann::json::exception& error) {
      throw_corrupt_file(fmt::format("invalid safetensors header ({})", error.what()));
    }
  });
}

void SafetensorsFile::parse_header(const std::string& header_text) {
  const Bytes data_offset = kHeaderSizeFieldBytes + std::ssize(header_text);
  const Bytes data_bytes = static_cast<Bytes>(fs::file_size(path_)) - data_offset;
  const auto header = nlohmann::json::parse(header_text);
  for (const auto& [name, tensor_json] : header.items()) {
    if (name == "__metadata__") continue;
    const auto dtype_name = tensor_json.at("dtype").get<std::string>();
    const auto* dtype = std::ranges::find(kSafetensorsDTypes, dtype_name, &SafetensorsDType::name);
    if (dtype == kSafetensorsDTypes.end()) {
      throw InputError("tensor `{}` has dtype {}, expected one of {}; save it as F32", name,
                       dtype_name, format_dtype_names());
    }
    const auto [begin_offset, end_offset] =
        tensor_json.at("data_offsets").get<std::pair<Bytes, Bytes>>();
    auto shape = tensor_json.at("shape").get<std::vector<int64_t>>();
    check_format(begin_offset >= 0 && end_offset >= begin_offset && end_offset <= data_bytes,
                 "tensor `{}` has data_offsets [{}, {}], expected a range within [0, {}]", name,
                 begin_offset, end_offset, data_bytes);
    check_format(compute_tensor_bytes(shape, dtype->scalar_type) == end_offset - begin_offset,
                 "tensor `{}` has {} bytes, which does not match its dtype {} and shape [{}]", name,
                 end_offset - begin_offset, dtype_name, fmt::join(shape, ", "));
    entries_[name] = {dtype->scalar_type, std::move(shape), data_offset + begin_offset};
  }
}

at::Tensor SafetensorsFile::read_tensor(const std::string& name) const {
  const auto match = entries_.find(name);
  if (match == entries_.end()) throw InputError("{} has no tensor `{}`", path_.string(), name);
  const Entry& entry = match->second;
  at::Tensor tensor = at::empty(entry.shape, entry.dtype);
  std::ifstream file(path_, std::ios::binary);
  file.seekg(entry.offset);
  file.read(static_cast<char*>(tensor.data_ptr()), static_cast<std::streamsize>(tensor.nbytes()));
  if (!file) throw Error("cannot read `{}` from {}: {}", name, path_.string(), get_errno_message());
  return tensor;
}

std::map<std::string, at::Tensor> SafetensorsFile::read_tensors(const std::string& prefix) const {
  std::map<std::string, at::Tensor> tensors;
  for (const auto& [name, entry] : entries_) {
    if (name.starts_with(prefix)) tensors[name.substr(prefix.size())] = read_tensor(name);
  }
  return tensors;
}

}  // namespace denoise::io
