#pragma once

#include <cstdint>

#include "core/bytes.h"

namespace denoise::graph {

enum class DType : uint8_t { kFloat32, kBFloat16, kFloat16 };

constexpr Bytes get_element_bytes(DType dtype) { return dtype == DType::kFloat32 ? 4 : 2; }

/// The static properties of a stored tensor and of its gradient. The extent is not one of them: a
/// graph runs on images of any size.
struct TensorSpec {
  int channel_count = 0;
  DType dtype = DType::kFloat32;
};

}  // namespace denoise::graph
