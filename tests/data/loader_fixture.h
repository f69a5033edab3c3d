#pragma once

#include <fstream>
#include <thread>

#include "core/error.h"
#include "data/fixtures.h"
#include "data/loader/data_loader.h"
#include "data/sources/factory.h"
#include "platform/host_resources.h"

// Separate from fixtures.h, because LibTorch's headers are slow to compile.
namespace denoise::data {

/// Copies of all samples of a stream.
struct StreamContents {
  std::vector<int64_t> batch_sizes;
  std::vector<Pixels> inputs;
  std::vector<Pixels> targets;
  Pixels labels;  // the first pixel of each target
};

inline StreamContents read_stream(BatchStream stream) {
  StreamContents contents;
  while (const auto batch = stream.read_next()) {
    std::this_thread::yield();  // exposes a worker that overwrites the batch too early
    const int64_t batch_size = contents.batch_sizes.emplace_back(batch->inputs.size(0));
    const int64_t pixel_count = batch->inputs.size(2) * batch->inputs.size(3);
    for (int i = 0; i < batch_size; ++i) {
      const float* input = batch->inputs.data_ptr<float>() + i * pixel_count;
      const float* target = batch->targets.data_ptr<float>() + i * pixel_count;
      contents.inputs.emplace_back(input, input + pixel_count);
      contents.targets.emplace_back(target, target + pixel_count);
      contents.labels.push_back(*target);
    }
  }
  return contents;
}

inline StreamContents read_training(const DataLoader& loader, int epoch,
                                    int first_batch_index = 0) {
  return read_stream(loader.open_training_stream(epoch, first_batch_index));
}

inline StreamContents read_validation(const DataLoader& loader) {
  return read_stream(loader.open_validation_stream());
}

/// Provides the path of a LoDoPaB-CT directory, which each test populates.
class LodopabLoader : public testing::Test {
 protected:
  LodopabLoader() {
    options.lodopab_directory = data_directory;
    options.augment = false;
  }

  [[nodiscard]] DataLoader open_loader(BatchShard shard = {}) const {
    return {open_data_source(options, {.fbp = fbp_options, .seed = seed}),
            options,
            {.batch_size = batch_size, .seed = seed, .shard = shard}};
  }

  void expect_input_error(const std::string& expected_message) const {
    EXPECT_THAT([&] { return open_loader(); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr(expected_message)));
  }

  TemporaryDirectory root_directory;
  std::filesystem::path data_directory = root_directory / "data";
  DataOptions options;
  ct::FbpOptions fbp_options;
  int batch_size = 2;
  uint64_t seed = 42;
};

/// Expects that the peak memory of `epoch_count` epochs is within the loader's reservations, and
/// that the resident memory does not grow after the second epoch.
inline void expect_memory_within_reservations(const DataLoader& loader, int epoch_count) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "sanitizers allocate additional memory";
#endif
  const Bytes reserved_bytes = compute_total_bytes(loader.compute_footprint().reservations);

  std::ofstream("/proc/self/clear_refs") << "5";  // resets the peak resident set size
  const Bytes initial_bytes = platform::query_resident_bytes();
  std::vector<Bytes> resident_bytes;
  for (int epoch = 0; epoch < epoch_count; ++epoch) {
    for (auto stream = loader.open_training_stream(epoch); stream.read_next();) continue;
    for (auto stream = loader.open_validation_stream(); stream.read_next();) continue;
    resident_bytes.push_back(platform::query_resident_bytes());
  }
  const Bytes used_bytes = platform::query_peak_resident_bytes() - initial_bytes;
  EXPECT_LE(used_bytes, reserved_bytes);
  EXPECT_LE(reserved_bytes, used_bytes + 32 * kMiB);
  EXPECT_LT(resident_bytes.back() - resident_bytes[1], 256 * kKiB);
}

}  // namespace denoise::data
