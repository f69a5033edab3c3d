#include "data/loader/data_loader.h"

#include <fstream>
#include <limits>
#include <set>

#include "data/loader_fixture.h"
#include "data/sources/phantom_dataset.h"
#include "platform/files.h"

namespace denoise::data {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::UnorderedElementsAre;

TEST_F(LodopabLoader, FindsShardsInSubdirectoriesAmongUnrelatedFiles) {
  write_shard(data_directory / "a", "train", 0, 2);
  write_shard(data_directory / "b" / "c", "train", 1, 1, 2);
  write_shard(data_directory, "validation", 0, 2, 10);
  write_constant_slices(data_directory / "observation_test_000.hdf5", 1, ct::kSinogramExtent);
  fs::rename(data_directory / "ground_truth_validation_000.hdf5",
             data_directory / "GROUND_TRUTH_VALIDATION_000.H5");
  for (const char* file_name : {".DS_Store", "README", "._observation_train_000.hdf5",
                                "observation_train_002.hdf5.part", "observation_train.zip"}) {
    std::ofstream(data_directory / file_name) << "unrelated";
  }
  const DataLoader loader = open_loader();
  EXPECT_THAT(read_training(loader, 0).labels, UnorderedElementsAre(0, 1, 2));
  EXPECT_THAT(read_validation(loader).labels, ElementsAre(10, 11));
}

TEST_F(LodopabLoader, HoldsOutByPatientIfListExists) {
  write_shard(data_directory, "test", 0, 5);
  EXPECT_THAT(read_validation(open_loader()).labels, ElementsAre(4));
  platform::write_file_atomically(data_directory / "patient_ids_rand_test.csv", "7\n3\n7\n3\n7\n");
  EXPECT_THAT(read_validation(open_loader()).labels, ElementsAre(1, 3));
  EXPECT_THAT(read_training(open_loader(), 0).labels, UnorderedElementsAre(0, 2, 4));
}

TEST_F(LodopabLoader, RejectsInvalidDataWithCause) {
  expect_input_error("does not exist");
  fs::create_directory(data_directory);
  std::ofstream(data_directory / "observation_train.zip") << "PK";
  expect_input_error("observation_train.zip has been extracted");
  const fs::path target_path = data_directory / "ground_truth_train_000.hdf5";
  write_constant_slices(data_directory / "observation_train_000.hdf5", 2, ct::kSinogramExtent);
  expect_input_error("has no matching ground_truth_train_000.hdf5");
  write_constant_slices(target_path, 3, ct::kImageExtent);
  expect_input_error("expected 2 slices to match");
  write_constant_slices(target_path, 2, ct::kSinogramExtent);
  expect_input_error("slices of 1000 x 513, expected 362 x 362 for LoDoPaB-CT images");
  write_constant_slices(target_path, 2, ct::kImageExtent, std::numeric_limits<float>::infinity());
  expect_input_error("slice 0 of " + target_path.string());
  write_constant_slices(target_path, 2, ct::kImageExtent);
  options.patch_size = 400;
  expect_input_error("`data.patch` is 400");
  write_constant_slices(data_directory / "copy" / target_path.filename(), 2, ct::kImageExtent);
  expect_input_error("found both");
}

TEST_F(LodopabLoader, InvalidatesCacheWhenFbpOptionsOrSourceChange) {
  write_shard(data_directory, "train", 0, 2);
  std::set<Pixels> distinct_images;
  const auto expect_cached_equals_uncached = [&] {
    options.cache_directory.reset();
    const Pixels expected = read_validation(open_loader()).inputs.at(0);
    options.cache_directory = root_directory / "cache";
    for (int run_index = 0; run_index < 2; ++run_index) {
      EXPECT_TRUE(read_validation(open_loader()).inputs[0] == expected);
    }
    distinct_images.insert(expected);
  };
  expect_cached_equals_uncached();
  fbp_options.cutoff = 0.5;
  expect_cached_equals_uncached();
  fbp_options.ramp = ct::RampFilter::kOdl;
  expect_cached_equals_uncached();
  fbp_options.window = ct::FilterWindow::kNone;
  expect_cached_equals_uncached();
  write_shard(data_directory, "train", 0, 2, 5);
  expect_cached_equals_uncached();
  EXPECT_EQ(distinct_images.size(), 5);
}

TEST_F(LodopabLoader, ReadsOnlyStagingDirectoryAfterFirstEpoch) {
  write_shard(data_directory, "train", 0, 3);
  options.cache_directory = root_directory / "cache";
  options.staging_directory = root_directory / "stage";
  options.patch_size = 40;
  const DataLoader loader = open_loader();
  const StreamContents expected = read_training(loader, 0);
  fs::remove_all(data_directory);
  fs::remove_all(*options.cache_directory);
  const StreamContents actual = read_training(loader, 0);
  EXPECT_EQ(actual.inputs, expected.inputs);
  EXPECT_EQ(actual.targets, expected.targets);
}

TEST_F(LodopabLoader, FingerprintDependsOnContentButNotPath) {
  write_shard(data_directory, "train", 0, 3);
  const std::string original_fingerprint = open_loader().get_metadata().fingerprint;
  options.lodopab_directory = root_directory / "copy";
  fs::copy(data_directory, options.lodopab_directory);
  EXPECT_EQ(open_loader().get_metadata().fingerprint, original_fingerprint);

  const fs::path target_path = options.lodopab_directory / "ground_truth_train_000.hdf5";
  std::fstream(target_path).seekp(-4, std::ios::end).put(1);
  EXPECT_NE(open_loader().get_metadata().fingerprint, original_fingerprint);
}

TEST_F(LodopabLoader, StaysWithinMemoryReservations) {
  write_shard(data_directory, "train", 0, 20);
  options.cache_directory = root_directory / "cache";
  options.worker_count = 16;
  batch_size = 8;
  expect_memory_within_reservations(open_loader(), 20);
}

TEST_F(LodopabLoader, LoadsReproduciblePhantomDataset) {
  constexpr PhantomDatasetOptions kPhantoms{.training_slice_count = 2, .validation_slice_count = 1};
  write_phantom_dataset(data_directory, kPhantoms);
  const DataLoader loader = open_loader();
  std::vector<Pixels> phantoms = read_training(loader, 0).targets;
  phantoms.push_back(read_validation(loader).targets.at(0));
  EXPECT_EQ(std::set(phantoms.begin(), phantoms.end()).size(), 3);

  write_phantom_dataset(data_directory, kPhantoms);
  EXPECT_EQ(open_loader().get_metadata().fingerprint, loader.get_metadata().fingerprint);
  write_shard(data_directory, "train", 0, 1);
  EXPECT_THROW(write_phantom_dataset(data_directory, {}), InputError);
}

}  // namespace
}  // namespace denoise::data
