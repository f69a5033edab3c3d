#pragma once

#include <span>

#include "io/format.h"

namespace denoise::io {

/// A reader of a format whose writer keeps the source's sample type.
class QuantizedReader : public SliceReader {
 public:
  /// Replaces each value with the nearest one that the file can store. Thread-safe.
  virtual void quantize_values(std::span<float> values) const = 0;
};

/// Replaces `values` with those that a PNG or TIFF output for `source` would store. Does nothing
/// for other formats.
inline void quantize_values(const Stack& source, std::span<float> values) {
  if (const auto* reader = dynamic_cast<const QuantizedReader*>(source.reader.get())) {
    reader->quantize_values(values);
  }
}

}  // namespace denoise::io
