#include "io/hdf5/lzf.h"

#include <algorithm>

namespace denoise::io {

// Each token starts with a control byte. Its 3 high bits are 0 for a literal run, and otherwise
// encode the length of a back-reference.
size_t decompress_lzf(std::span<const uint8_t> input, std::span<uint8_t> output) {
  constexpr size_t kExtendedLengthCode = 7;  // the next byte is added to the match length
  size_t output_offset = 0;
  while (!input.empty()) {
    const size_t length_code = input[0] / 32;
    const size_t low_bits = input[0] % 32;
    const bool is_literal = length_code == 0;
    const bool is_extended = length_code == kExtendedLengthCode;
    const size_t reference_bytes = is_extended ? 3 : 2;
    const size_t token_bytes = is_literal ? low_bits + 2 : reference_bytes;
    if (token_bytes > input.size()) return 0;
    const size_t decoded_bytes =
        is_literal ? low_bits + 1 : length_code + 2 + (is_extended ? input[1] : 0);
    if (decoded_bytes > output.size() - output_offset) return 0;
    if (is_literal) {
      std::copy_n(&input[1], decoded_bytes, &output[output_offset]);
    } else {
      const size_t distance = low_bits * 256 + input[token_bytes - 1] + 1;
      if (distance > output_offset) return 0;
      for (size_t i = output_offset; i < output_offset + decoded_bytes; ++i) {
        output[i] = output[i - distance];
      }
    }
    output_offset += decoded_bytes;
    input = input.subspan(token_bytes);
  }
  return output_offset;
}

}  // namespace denoise::io
