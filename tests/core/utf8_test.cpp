#include "core/utf8.h"

#include <gtest/gtest.h>

namespace denoise {
namespace {

TEST(Utf8, AcceptsOnlyWellFormedSequences) {
  for (const char* valid_text : {"", "plain", "caf\xC3\xA9", "\xE2\x82\xAC", "\xF4\x8F\xBF\xBF"}) {
    EXPECT_TRUE(is_utf8(valid_text)) << valid_text;
  }
  // Latin-1, an isolated continuation byte, a truncated and an overlong sequence, a surrogate,
  // U+110000.
  for (const char* invalid_text :
       {"caf\xE9s!", "\x80", "\xE2\x82", "\xC0\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xFF"}) {
    EXPECT_FALSE(is_utf8(invalid_text)) << invalid_text;
  }
}

TEST(Utf8, Latin1RoundTripsEveryByte) {
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte) bytes += static_cast<char>(byte);
  EXPECT_TRUE(is_utf8(convert_latin1_to_utf8(bytes)));
  EXPECT_EQ(convert_utf8_to_latin1(convert_latin1_to_utf8(bytes)), bytes);
  EXPECT_EQ(convert_latin1_to_utf8("caf\xE9"), "caf\xC3\xA9");
}

}  // namespace
}  // namespace denoise
