#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>

#include "core/error.h"
#include "core/random.h"
#include "io/dicom/header.h"
#include "io/dicom/series.h"
#include "io/file_listing.h"
#include "platform/files.h"
#include "support/temporary_directory.h"

namespace denoise::io {
namespace {

namespace fs = std::filesystem;

class DicomTest : public testing::Test {
 protected:
  void SetUp() override {
    const char* data_directory = std::getenv("DENOISE_TEST_DATA");
    if (data_directory == nullptr) GTEST_SKIP() << "DENOISE_TEST_DATA is not set";
    for (const fs::path& path : list_files(fs::path(data_directory) / "formats" / "dicom")) {
      if (path.filename().string().starts_with("CTImage_")) paths.push_back(path);
    }
    ASSERT_EQ(paths.size(), 9);
  }

  std::vector<fs::path> paths;  // one image in different transfer syntaxes
};

std::vector<float> read_dicom_region(const fs::path& path, const Rect& region) {
  std::vector<float> pixels(region.extent.get_pixel_count());
  open_dicom({path}).at(0).reader->read_region(0, region, pixels);
  return pixels;
}

TEST(DicomPixelEncodingTest, RoundTripIgnoresUnusedBits) {
  Random random({1});
  for (int iteration = 0; iteration < 1000; ++iteration) {
    const int bit_depth = random.sample_int(8, 16);
    const DicomPixelEncoding encoding{bit_depth, random.sample_int(0, 16 - bit_depth),
                                      iteration % 2 == 0};
    const int value = random.sample_int(encoding.get_min_value(), encoding.get_max_value());
    const unsigned mask = ((1U << bit_depth) - 1) << encoding.bit_offset;
    const auto word =
        static_cast<uint16_t>((encoding.pack_value(value) & mask) | (random() & ~mask));
    ASSERT_EQ(encoding.unpack_value(word), value);
  }
}

TEST_F(DicomTest, RegionMatchesFullSliceForEveryTransferSyntax) {
  constexpr int kImageSize = 512;
  const Rect region{{200, 130}, {19, 37}};
  const std::vector<float> slice = read_dicom_region(paths.front(), {{}, {kImageSize, kImageSize}});
  std::vector<float> expected;
  for (int y = 0; y < region.extent.height; ++y) {
    const auto row = slice.begin() + int64_t{region.origin.y + y} * kImageSize + region.origin.x;
    expected.insert(expected.end(), row, row + region.extent.width);
  }
  for (const fs::path& path : paths) EXPECT_EQ(read_dicom_region(path, region), expected) << path;
}

TEST_F(DicomTest, RejectsFileTruncatedAtRandomOffsets) {
  const TemporaryDirectory directory;
  const fs::path truncated_path = directory / "truncated.dcm";
  Random random({2});
  for (const fs::path& path : paths) {
    const std::string content = platform::read_file(path);
    for (int iteration = 0; iteration < 60; ++iteration) {
      // Three of four truncations are near the start of the file, where the attributes are.
      const int max_bytes = iteration % 4 == 0 ? static_cast<int>(content.size()) - 16 : 7000;
      const int size_bytes = random.sample_int(132, max_bytes);
      std::ofstream(truncated_path, std::ios::binary) << content.substr(0, size_bytes);
      EXPECT_THROW(open_dicom({truncated_path}), InputError)
          << path << " truncated to " << size_bytes << " bytes";
    }
  }
}

}  // namespace
}  // namespace denoise::io
