#include "data/options.h"

#include <gtest/gtest.h>

#include "core/error.h"

namespace denoise::data {
namespace {

TEST(ValueRange, RoundTripsThroughText) {
  for (const char* text : {"auto", "hu", "0..255", "-1000..0.1"}) {
    EXPECT_EQ(to_string(parse_value_range(text)), text);
  }
  EXPECT_EQ(to_string(parse_value_range("HU")), "hu");
  EXPECT_EQ(to_string(parse_value_range("+0 .. 1e3")), "0..1000");
}

TEST(ValueRange, RejectsMalformedOrEmptyRange) {
  for (const char* text : {"", "5", "0..", "1..1", "2..1", "0...5", "0..inf"}) {
    EXPECT_THROW(parse_value_range(text), InputError) << text;
  }
}

}  // namespace
}  // namespace denoise::data
