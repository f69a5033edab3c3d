#include "io/element_type.h"

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>
#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "core/error.h"

namespace denoise::io {
namespace {

template <typename T, bool kIsBigEndian>
void convert_range(const std::byte* source, StridedRange range, float* target) {
  const auto load_value = [source](Bytes offset) {
    std::array<std::byte, sizeof(T)> bytes{};
    std::memcpy(bytes.data(), source + offset, sizeof(T));
    if (kIsBigEndian) std::ranges::reverse(bytes);
    return static_cast<float>(std::bit_cast<T>(bytes));
  };
  constexpr Bytes kElementBytes = sizeof(T);
  if (range.source_stride_bytes == kElementBytes && range.target_stride == 1) {
    // Constant strides let the compiler vectorize this loop.
    for (int64_t i = 0; i < range.count; ++i) target[i] = load_value(i * kElementBytes);
  } else {
    for (int64_t i = 0; i < range.count; ++i) {
      target[i * range.target_stride] = load_value(i * range.source_stride_bytes);
    }
  }
}

/// The converter for the one of `Types` whose size is `type.size_bytes`.
template <typename... Types>
ElementConverter select_converter(ElementType type) {
  for (const auto& [size_bytes, converter] : {std::pair<int, ElementConverter>{
           sizeof(Types),
           type.is_big_endian ? convert_range<Types, true> : convert_range<Types, false>}...}) {
    if (size_bytes == type.size_bytes) return converter;
  }
  throw InputError("the element size is {} bytes, expected one of {}; save the array as float32",
                   type.size_bytes, fmt::join(std::array{sizeof(Types)...}, ", "));
}

}  // namespace

StorageType get_integer_storage_type(int64_t size_bytes, bool is_signed) {
  if (is_signed || size_bytes > 2) return StorageType::kOtherInteger;
  return size_bytes == 1 ? StorageType::kUint8 : StorageType::kUint16;
}

ElementConverter get_element_converter(ElementType type) {
  if (type.kind == NumberKind::kFloat) return select_converter<c10::Half, float, double>(type);
  if (type.kind == NumberKind::kBFloat) return select_converter<c10::BFloat16>(type);
  if (type.kind == NumberKind::kSigned) {
    return select_converter<int8_t, int16_t, int32_t, int64_t>(type);
  }
  return select_converter<uint8_t, uint16_t, uint32_t, uint64_t>(type);
}

void convert_elements(ElementType type, const std::byte* source, Bytes stride_bytes,
                      std::span<float> values) {
  get_element_converter(type)(source, {std::ssize(values), stride_bytes, 1}, values.data());
}

}  // namespace denoise::io
