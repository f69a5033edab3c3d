#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace denoise::io {

/// Decompresses LZF data. Returns the number of bytes written, or 0 if `input` is corrupt or
/// `output` is too small. Thread-safe.
size_t decompress_lzf(std::span<const uint8_t> input, std::span<uint8_t> output);

}  // namespace denoise::io
