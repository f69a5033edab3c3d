#include "platform/files.h"

#include <gmock/gmock.h>

#include "core/error.h"

namespace denoise::platform {
namespace {

// Opening this file succeeds, and reading at offset 0 fails with EIO.
TEST(ReadFile, ReportsReadError) {
  EXPECT_THAT([] { read_file("/proc/self/mem"); },
              ::testing::ThrowsMessage<InputError>(::testing::HasSubstr("cannot read")));
}

}  // namespace
}  // namespace denoise::platform
