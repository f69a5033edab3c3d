#include <set>

#include "data/loader_fixture.h"
#include "data/sources/phantom_dataset.h"

namespace denoise::data {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

class FreshNoise : public LodopabLoader {
 protected:
  FreshNoise() {
    write_phantom_dataset(data_directory, {.training_slice_count = 3, .validation_slice_count = 1});
    options.noise_mode = NoiseMode::kFresh;
    options.patch_size = 40;
    options.patches_per_slice = 4;
  }

  [[nodiscard]] std::vector<Pixels> read_training_inputs(int epoch,
                                                         int first_batch_index = 0) const {
    return read_training(open_loader(), epoch, first_batch_index).inputs;
  }

  [[nodiscard]] std::vector<Pixels> read_validation_inputs() const {
    return read_validation(open_loader()).inputs;
  }

  [[nodiscard]] fs::path get_target_path(int shard_index) const {
    return data_directory / format_shard_name("ground_truth", "train", shard_index);
  }
};

TEST_F(FreshNoise, DependsOnEpochSeedAndSlice) {
  fs::remove(data_directory / format_shard_name("observation", "train", 0));
  fs::remove(get_target_path(0));
  for (const int shard_index : {0, 1}) {
    write_constant_slices(get_target_path(shard_index), 1, ct::kImageExtent, 0.1F);
  }
  options.patch_size = 0;
  std::set<Pixels> distinct_images;
  for (seed = 1; seed <= 2; ++seed) {
    const DataLoader loader = open_loader();
    for (const int epoch : {1, 2}) {
      for (const Pixels& image : read_training(loader, epoch).inputs) distinct_images.insert(image);
    }
  }
  EXPECT_EQ(distinct_images.size(), 8);
}

TEST_F(FreshNoise, IsIndependentOfWorkersCacheRanksAndFirstBatch) {
  const std::vector<Pixels> expected = read_training_inputs(2);
  options.cache_directory = root_directory / "cache";
  for (const int worker_count : {0, 5}) {
    options.worker_count = worker_count;
    EXPECT_TRUE(read_training_inputs(2) == expected);
  }
  EXPECT_TRUE(read_training_inputs(2, 4) == std::vector(expected.begin() + 8, expected.end()));
  const StreamContents second_rank_contents =
      read_training(open_loader({.rank = 1, .rank_count = 2}), 2);
  ASSERT_EQ(second_rank_contents.inputs.size(), 6);
  for (size_t i = 0; i < 6; ++i) EXPECT_TRUE(second_rank_contents.inputs[i] == expected[2 * i + 1]);
}

TEST_F(FreshNoise, ValidatesOnStoredObservationsOrFixedSimulatedNoise) {
  const std::vector<Pixels> stored_inputs = read_validation_inputs();
  options.noise_mode = NoiseMode::kStored;
  EXPECT_TRUE(read_validation_inputs() == stored_inputs);

  fs::remove(data_directory / format_shard_name("observation", "validation", 0));
  expect_input_error("not required with `data.noise: fresh`");
  fs::remove(data_directory / format_shard_name("observation", "train", 0));
  const std::vector<Pixels> simulated_inputs = read_validation_inputs();
  EXPECT_FALSE(simulated_inputs == stored_inputs);
  seed = 1;
  options.cache_directory = root_directory / "cache";
  EXPECT_TRUE(read_validation_inputs() == simulated_inputs);
  options.photon_count = 1000;
  EXPECT_FALSE(read_validation_inputs() == simulated_inputs);
}

TEST_F(FreshNoise, StagingDoesNotGrowAfterFirstEpoch) {
  options.staging_directory = root_directory / "stage";
  const DataLoader loader = open_loader();
  const auto count_staged_bytes = [&] {
    uintmax_t size_bytes = 0;
    for (const auto& file : fs::directory_iterator(*options.staging_directory)) {
      size_bytes += file.file_size();
    }
    return size_bytes;
  };
  read_training(loader, 0);
  const uintmax_t first_epoch_bytes = count_staged_bytes();
  fs::remove_all(data_directory);
  EXPECT_EQ(read_training(loader, 1).inputs.size(), 12);
  EXPECT_EQ(count_staged_bytes(), first_epoch_bytes);
}

TEST_F(FreshNoise, RejectsGroundTruthOutsideUnitRange) {
  write_constant_slices(get_target_path(0), 3, ct::kImageExtent, -1000);
  EXPECT_THAT([&] { return read_training_inputs(0); },
              ThrowsMessage<InputError>(HasSubstr("expected LoDoPaB-CT's 0 to 1")));
}

TEST_F(FreshNoise, StaysWithinMemoryReservations) {
  for (int shard_index = 1; shard_index < 10; ++shard_index) {
    fs::copy(get_target_path(0), get_target_path(shard_index));
  }
  options.cache_directory = root_directory / "cache";
  expect_memory_within_reservations(open_loader(), 4);
}

}  // namespace
}  // namespace denoise::data
