#pragma once

// A Linux path is an arbitrary byte sequence, whereas JSON and YAML strings must be valid UTF-8.

#include <string>
#include <string_view>

namespace denoise {

bool is_utf8(std::string_view bytes);

/// Maps each byte to the code point of the same value. Lossless for any input.
std::string convert_latin1_to_utf8(std::string_view bytes);

/// The inverse of convert_latin1_to_utf8. `text` must be UTF-8 with code points up to U+00FF.
std::string convert_utf8_to_latin1(std::string_view text);

}  // namespace denoise
