#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/bytes.h"

// The numeric types that files store, and their conversion to float. All functions are thread-safe.
namespace denoise::io {

/// The class of a stack's stored values. Readers convert them to float without normalization.
enum class StorageType : uint8_t { kFloat, kUint8, kUint16, kOtherInteger, kHounsfield };

StorageType get_integer_storage_type(int64_t size_bytes, bool is_signed);

enum class NumberKind : uint8_t { kFloat, kBFloat, kSigned, kUnsigned };

struct ElementType {
  NumberKind kind = NumberKind::kFloat;
  int size_bytes = 4;
  bool is_big_endian = false;

  bool operator==(const ElementType&) const = default;
};

/// A sequence of equally spaced elements in stored data, and its spacing in a float buffer.
struct StridedRange {
  int64_t count = 0;
  Bytes source_stride_bytes = 0;
  int64_t target_stride = 0;  // in floats
};

using ElementConverter = void (*)(const std::byte* source, StridedRange range, float* target);

/// Throws InputError, without a path, if `type.size_bytes` is not valid for `type.kind`.
ElementConverter get_element_converter(ElementType type);

/// Converts `values.size()` elements that are `stride_bytes` apart in `source`.
void convert_elements(ElementType type, const std::byte* source, Bytes stride_bytes,
                      std::span<float> values);

}  // namespace denoise::io
