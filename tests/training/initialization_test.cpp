#include "training/initialization.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/rand.h>
#include <gtest/gtest.h>

#include <cstdlib>

#include "cpu_model.h"
#include "ct/fbp.h"
#include "ct/geometry.h"
#include "io/hdf5/reader.h"
#include "platform/files.h"

namespace denoise::training {
namespace {

TEST(Initialization, ResidualNetworkStartsAsIdentity) {
  CpuModel cpu_model({"model.name=dilated"});
  initialize_weights(cpu_model.model, cpu_model.create_standardization(kTestStatistics),
                     kTestStatistics);
  const at::Tensor image = at::rand({1, 1, 20, 24});
  EXPECT_TRUE(cpu_model.create_engine(0, {}, {20, 24}).run_inference(image).equal(image));
}

TEST(Initialization, ImportedUnetWeightsReproducePublishedOutput) {
  const char* data_directory_name = std::getenv("DENOISE_TEST_DATA");
  if (data_directory_name == nullptr || *data_directory_name == '\0') {
    GTEST_SKIP() << "DENOISE_TEST_DATA is not set";
  }
  const std::filesystem::path data_directory = data_directory_name;
  const std::filesystem::path weights_path = data_directory / "unet/lodopab_fbpunet.safetensors";
  CpuModel cpu_model({"model.name=unet", "model.weights=" + weights_path.string()});

  std::vector<float> sinogram(ct::kSinogramExtent.get_pixel_count());
  std::vector<float> image(ct::kImageExtent.get_pixel_count());
  io::open_hdf5_reader(data_directory / "lodopab-slice/observation_test_000.hdf5")
      ->read_slice(0, sinogram);
  ct::create_cpu_fbp({.ramp = ct::RampFilter::kOdl})->reconstruct(sinogram, image);
  const at::Tensor output =
      cpu_model.create_engine(0, {}, ct::kImageExtent)
          .run_inference(at::from_blob(image.data(), {1, 1, ct::kImageSize, ct::kImageSize}));

  // unet_output.npy ends with its fp32 pixels in row-major order.
  std::string npy_content = platform::read_file(data_directory / "lodopab-slice/unet_output.npy");
  const at::Tensor expected =
      at::from_blob(&npy_content[npy_content.size() - output.nbytes()], output.sizes());
  EXPECT_LT(compute_relative_error(output, expected), 1e-3);
}

}  // namespace
}  // namespace denoise::training
