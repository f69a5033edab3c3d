#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

#include "io/element_type.h"
#include "io/format.h"

// Strided arrays stored in a file or in a deflate stream within it, as by NumPy, PyTorch and
// MATLAB. InputErrors thrown while opening do not include the file's path.
namespace denoise::io {

class DeflateStream;

struct StridedArray {
  ElementType element_type;
  Shape shape;
  Shape strides;           // in elements
  Bytes begin_offset = 0;  // of the first element
  Bytes end_offset = 0;    // of the storage, which must contain every element
  std::shared_ptr<const DeflateStream> deflate_stream{};  // if set, the offsets are within it
};

/// Writes row-major `pixels` in column-major order to `output[0]`, `output[output_stride]`, ...
void transpose_slice(std::span<const float> pixels, Extent extent, float* output,
                     int64_t output_stride = 1);

/// The strides, in elements, of a contiguous array.
Shape compute_contiguous_strides(const Shape& shape, bool is_column_major);

/// Creates a stack that reads `array` from the file on demand.
Stack open_strided_array(const std::filesystem::path& path, const StridedArray& array,
                         const ArrayLayout& layout);

/// Creates a stack whose layout is inferred from `selector` and the shape and strides of `array`.
Stack open_strided_array(const std::filesystem::path& path, const StridedArray& array,
                         const ArraySelector& selector);

}  // namespace denoise::io
