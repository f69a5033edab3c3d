#include "io/tensor/safetensors.h"

#include <ATen/ops/rand.h>
#include <gtest/gtest.h>

#include <fstream>

#include "core/error.h"
#include "core/random.h"
#include "platform/files.h"
#include "support/temporary_directory.h"

namespace denoise::io {
namespace {

class SafetensorsTest : public testing::Test {
 protected:
  SafetensorsTest() { write_safetensors(path, tensors); }

  const std::map<std::string, at::Tensor> tensors{
      {"a/transposed", at::rand({3, 5}).t()},
      {"a/count", at::rand({}).mul(100).to(at::kLong)},
      {"empty", at::rand({0, 2})},
      {"half", at::rand({3}).to(at::kBFloat16)},
  };
  const TemporaryDirectory directory;
  const std::filesystem::path path = directory / "a.safetensors";
};

TEST_F(SafetensorsTest, RoundTripsValuesShapesAndDTypes) {
  const SafetensorsFile file(path);
  for (const auto& [name, tensor] : tensors) {
    EXPECT_EQ(file.read_tensor(name).scalar_type(), tensor.scalar_type());
    EXPECT_TRUE(file.read_tensor(name).equal(tensor)) << name;
  }
  EXPECT_EQ(file.read_tensors("a/").size(), 2);
  EXPECT_THROW((void)file.read_tensor("absent"), InputError);
}

TEST_F(SafetensorsTest, RejectsTruncationAtEveryOffset) {
  for (auto size_bytes = std::filesystem::file_size(path); size_bytes-- > 0;) {
    std::filesystem::resize_file(path, size_bytes);
    EXPECT_THROW(SafetensorsFile{path}, InputError) << size_bytes;
  }
}

TEST_F(SafetensorsTest, CorruptFileLoadsOrThrowsInputError) {
  const std::string original_content = platform::read_file(path);
  Random random({1});
  int rejected_count = 0;
  for (int trial_index = 0; trial_index < 500; ++trial_index) {
    std::string content = original_content;
    content[random() % content.size()] = "0189-,]\"{e\xff"[random.sample_int(0, 10)];
    std::ofstream(path, std::ios::binary) << content;
    try {
      EXPECT_LE(SafetensorsFile(path).read_tensors().size(), tensors.size() + 1);
    } catch (const InputError&) {
      ++rejected_count;
    }
  }
  EXPECT_GT(rejected_count, 100);
}

}  // namespace
}  // namespace denoise::io
