#pragma once

// Fixtures of the `ct` and `metrics` tests.

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

#include "ct/geometry.h"
#include "io/hdf5/reader.h"
#include "platform/files.h"

namespace denoise {

/// A row-major image or sinogram.
using Pixels = std::vector<float>;

/// Calls `run_check()` once for each instruction set that the build and the processor support.
template <typename Check>
void for_each_highway_target(const Check& run_check) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    run_check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

/// Loads sample 3456 of LoDoPaB-CT's test split. Skips the test if DENOISE_TEST_DATA is unset.
class LodopabSliceTest : public ::testing::Test {
 protected:
  void SetUp() override {
    const char* data_directory = std::getenv("DENOISE_TEST_DATA");
    if (data_directory == nullptr || *data_directory == '\0') {
      GTEST_SKIP() << "DENOISE_TEST_DATA is not set";
    }
    directory_ = std::filesystem::path(data_directory) / "lodopab-slice";
    io::open_hdf5_reader(directory_ / "observation_test_000.hdf5")->read_slice(0, observation);
    io::open_hdf5_reader(directory_ / "ground_truth_test_000.hdf5")->read_slice(0, ground_truth);
  }

  /// Reads the float32 payload of "odl_fbp.npy" (ODL's FBP) or "unet_output.npy" (the output of the
  /// published U-Net).
  [[nodiscard]] Pixels read_reference_image(const char* file_name) const {
    const std::string content = platform::read_file(directory_ / file_name);
    Pixels pixels(ct::kImageExtent.get_pixel_count());
    const size_t payload_bytes = pixels.size() * sizeof(float);
    std::memcpy(pixels.data(), &content[content.size() - payload_bytes], payload_bytes);
    return pixels;
  }

  Pixels observation = Pixels(ct::kSinogramExtent.get_pixel_count());
  Pixels ground_truth = Pixels(ct::kImageExtent.get_pixel_count());

 private:
  std::filesystem::path directory_;
};

}  // namespace denoise
