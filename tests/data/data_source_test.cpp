#include "data/sources/data_source.h"

#include <utility>

#include "ct/fbp.h"
#include "data/loader_fixture.h"
#include "data/sources/in_memory_reader.h"
#include "data/sources/lodopab_source.h"

namespace denoise::data {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using testing::UnorderedElementsAre;

/// A minimal source, as a program that uses the library would implement it.
class InMemorySource final : public DataSource {
 public:
  InMemorySource(Dataset training_dataset, Dataset validation_dataset)
      : training_dataset_(std::move(training_dataset)),
        validation_dataset_(std::move(validation_dataset)) {}

  [[nodiscard]] Dataset open_split(Split split, std::optional<int> /*epoch*/) const override {
    return split == Split::kTrain ? training_dataset_ : validation_dataset_;
  }
  [[nodiscard]] DatasetMetadata get_metadata() const override { return {.fingerprint = "test"}; }

 private:
  Dataset training_dataset_;
  Dataset validation_dataset_;
};

/// Has one training pair, whose input pixels are the epoch, or -1 without an epoch.
class EpochDependentSource final : public DataSource {
 public:
  [[nodiscard]] Dataset open_split(Split /*split*/, std::optional<int> epoch) const override {
    constexpr Extent kExtent{1, 2};
    return {std::make_shared<InMemoryReader>(Pixels(2, epoch.value_or(-1)), kExtent),
            std::make_shared<InMemoryReader>(Pixels(2, 0), kExtent)};
  }
  [[nodiscard]] DatasetMetadata get_metadata() const override { return {.has_fresh_noise = true}; }
};

std::shared_ptr<InMemoryReader> create_row_reader(Pixels pixels, int width = 2) {
  return std::make_shared<InMemoryReader>(std::move(pixels), Extent{1, width});
}

DataLoader create_in_memory_loader(const Dataset& training_dataset,
                                   const Dataset& validation_dataset) {
  DataOptions options;
  options.augment = false;
  return {std::make_shared<InMemorySource>(training_dataset, validation_dataset),
          options,
          {.batch_size = 2}};
}

TEST(DataSource, LoaderStreamsInMemoryImages) {
  const DataLoader loader = create_in_memory_loader(
      {create_row_reader({1, 2, 3, 4, 5, 6}), create_row_reader({10, 20, 30, 40, 50, 60})},
      {create_row_reader({7, 8}), create_row_reader({70, 80})});
  EXPECT_EQ(loader.get_batches_per_epoch(), 2);
  EXPECT_EQ(to_string(loader.get_metadata().value_range), "0..1");
  const StreamContents contents = read_training(loader, 0);
  EXPECT_THAT(contents.inputs, UnorderedElementsAre(Pixels{1, 2}, Pixels{3, 4}, Pixels{5, 6}));
  for (size_t i = 0; i < contents.inputs.size(); ++i) {
    EXPECT_THAT(contents.targets[i],
                ElementsAre(10 * contents.inputs[i][0], 10 * contents.inputs[i][1]));
  }
  EXPECT_THAT(read_validation(loader).targets, ElementsAre(Pixels{70, 80}));
}

TEST(DataSource, LoaderPassesEpochOnlyToTrainingSplit) {
  const DataLoader loader(std::make_shared<EpochDependentSource>(), {}, {});
  for (const int epoch : {0, 3}) {
    EXPECT_THAT(read_training(loader, epoch).inputs, ElementsAre(Pixels(2, epoch)));
  }
  EXPECT_THAT(read_validation(loader).inputs, ElementsAre(Pixels(2, -1)));
}

TEST(DataSource, LoaderRejectsInconsistentSplit) {
  const auto reader = create_row_reader({1, 2});
  const auto expect_error = [&](const Dataset& training_dataset, const char* expected_message) {
    const auto create_loader = [&] {
      return create_in_memory_loader(training_dataset, {reader, reader});
    };
    EXPECT_THAT(create_loader, ThrowsMessage<InputError>(HasSubstr(expected_message)));
  };
  expect_error({}, "the train split has 0 inputs and 0 targets");
  expect_error({reader, create_row_reader({1, 2, 3, 4})}, "has 1 inputs and 2 targets");
  expect_error({reader, create_row_reader({1, 2, 3}, 3)}, "is 1 x 3, expected 1 x 2");
  expect_error({reader, reader, {1}}, "contains index 1, expected 0 to 0");
}

TEST(InMemoryReader, RejectsIncompleteSlice) {
  EXPECT_THAT([] { return create_row_reader(Pixels(3)); },
              ThrowsMessage<InputError>(HasSubstr("`pixels` has 3 elements")));
  EXPECT_THROW(create_row_reader({}), InputError);
  EXPECT_THROW(create_row_reader({1}, 0), InputError);
}

TEST_F(LodopabLoader, OpensNamedSplitDespiteInvalidTrainingSplit) {
  write_shard(data_directory, "test", 0, 2);
  write_constant_slices(data_directory / "observation_train_000.hdf5", 1, ct::kSinogramExtent);
  const LodopabSource source(options, ct::create_cpu_fbp({}));
  const EvaluationSplit split = source.open_named_split("test");
  EXPECT_EQ(split.dataset.size(), 2);
  EXPECT_FALSE(split.photon_count);
  EXPECT_THAT([&] { return source.open_split(Split::kTrain, 0); },
              ThrowsMessage<InputError>(HasSubstr("no matching ground_truth_train_000.hdf5")));
}

}  // namespace
}  // namespace denoise::data
