#include "core/bytes.h"

#include <gtest/gtest.h>

namespace denoise {
namespace {

TEST(Bytes, ParsesDecimalAndBinaryUnits) {
  EXPECT_EQ(parse_bytes("8GiB"), 8 * kGiB);
  EXPECT_EQ(parse_bytes("8 GB"), 8'000'000'000);
  EXPECT_EQ(parse_bytes("1.5 gib"), 1536 * kMiB);
  EXPECT_EQ(parse_bytes("512M"), 512 * kMiB);
  EXPECT_EQ(parse_bytes("0 bytes"), 0);
}

TEST(Bytes, RejectsMalformedSizes) {
  for (const char* text : {"", "8", "GiB", "-1GiB", "8 gigs", "nan GiB", "1e30 GiB"}) {
    EXPECT_FALSE(parse_bytes(text)) << text;
  }
}

TEST(Bytes, FormatsWithLargestUnit) {
  EXPECT_EQ(format_bytes(12), "12 B");
  EXPECT_EQ(format_bytes(1536 * kKiB), "1.5 MiB");
  EXPECT_EQ(format_bytes(8 * kGiB), "8.00 GiB");
}

}  // namespace
}  // namespace denoise
