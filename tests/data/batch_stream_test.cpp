#include "data/loader/batch_stream.h"

#include <algorithm>
#include <limits>

#include "data/cache/lru_cache.h"
#include "data/loader_fixture.h"
#include "io/concat_reader.h"
#include "io/hdf5/reader.h"

namespace denoise::data {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

const SamplerOptions kPatchOptions{.slice_count = 9,
                                   .max_extent = {12, 10},
                                   .batch_size = 4,
                                   .patch_size = 5,
                                   .patches_per_slice = 9,
                                   .shuffle = true,
                                   .augment = true};

std::shared_ptr<Dataset> create_ramp_dataset(int slice_count, Extent extent,
                                             float target_offset = 0) {
  return std::make_shared<Dataset>(
      Dataset{std::make_shared<RampReader>(slice_count, extent),
              std::make_shared<RampReader>(slice_count, extent, target_offset)});
}

TEST(BatchStream, EndsWithPartialBatch) {
  const std::vector<std::pair<int, std::vector<int64_t>>> cases{
      {0, {}}, {1, {1}}, {3, {3}}, {4, {4}}, {5, {4, 1}}};
  for (const auto& [slice_count, expected_sizes] : cases) {
    for (const int worker_count : {0, 1, 3}) {
      const Sampler sampler(
          {.slice_count = slice_count, .max_extent = ct::kImageExtent, .batch_size = 4}, 0);
      const auto dataset = create_ramp_dataset(slice_count, ct::kImageExtent);
      EXPECT_EQ(read_stream({dataset, sampler, 0, worker_count}).batch_sizes, expected_sizes);
    }
  }
}

TEST(BatchStream, OrderIsIndependentOfWorkerCount) {
  const TemporaryDirectory directory;
  constexpr Extent kExtent{256, 256};
  std::vector<std::shared_ptr<const io::SliceReader>> shards;
  for (const int first_index : {0, 16, 32}) {
    const std::filesystem::path path = directory / std::to_string(first_index);
    write_constant_slices(path, first_index < 32 ? 16 : 5, kExtent, first_index);
    shards.push_back(io::open_hdf5_reader(path));
  }
  const auto reader = std::make_shared<io::ConcatReader>(shards);
  const auto dataset = std::make_shared<Dataset>(Dataset{reader, reader});
  const Sampler sampler(
      {.slice_count = 37, .max_extent = kExtent, .batch_size = 5, .shuffle = true}, 2);
  for (const int worker_count : {0, 1, 16}) {
    const StreamContents contents = read_stream({dataset, sampler, 0, worker_count});
    ASSERT_EQ(contents.inputs.size(), 37);
    for (int i = 0; i < 37; ++i) {
      EXPECT_TRUE(contents.inputs[i] ==
                  Pixels(kExtent.get_pixel_count(), sampler.get_sample(i).slice_index));
    }
  }
}

TEST(BatchStream, AppliesSameCropAndOrientationToInputAndTarget) {
  const Sampler sampler(kPatchOptions, 0);
  const StreamContents contents =
      read_stream({create_ramp_dataset(9, kPatchOptions.max_extent, 0.5F), sampler, 0, 2});
  ASSERT_EQ(contents.inputs.size(), 81);
  for (int i = 0; i < 81; ++i) {
    const auto [slice_index, origin, orientation] = sampler.get_sample(i);
    for (int j = 0; j < 25; ++j) {
      int y = orientation.transpose ? j % 5 : j / 5;
      int x = orientation.transpose ? j / 5 : j % 5;
      if (orientation.flip_rows) y = 4 - y;
      if (orientation.flip_columns) x = 4 - x;
      ASSERT_EQ(contents.inputs[i][j], slice_index * 120 + (origin.y + y) * 10 + origin.x + x);
      ASSERT_EQ(contents.targets[i][j], contents.inputs[i][j] + 0.5F);
    }
  }
}

TEST(BatchStream, ResumesInterruptedEpochAtAnyBatch) {
  const auto dataset = create_ramp_dataset(9, kPatchOptions.max_extent);
  const Sampler sampler(kPatchOptions, 1);
  const std::vector<Pixels> all_inputs = read_stream({dataset, sampler, 0, 2}).inputs;
  for (const int batch_index : {1, 7, 20, 21}) {
    EXPECT_EQ(BatchStream(dataset, sampler, batch_index - 1, 2).read_next()->index,
              batch_index - 1);
    EXPECT_EQ(read_stream({dataset, sampler, batch_index, 2}).inputs,
              std::vector(all_inputs.begin() + std::min(4 * batch_index, 81), all_inputs.end()));
  }
}

TEST(BatchStream, OnDemandSamplesMatchPrefetchedSamples) {
  const auto dataset = create_ramp_dataset(9, kPatchOptions.max_extent, 0.5F);
  SamplerOptions options = kPatchOptions;
  options.shard = {1, 2};
  const Sampler sampler(options, 1);
  BatchStream prefetched_stream(dataset, sampler, 3, 2);
  BatchStream on_demand_stream = BatchStream::open_on_demand(dataset, sampler, 3);
  while (const auto expected = prefetched_stream.read_next()) {
    const Batch actual = on_demand_stream.read_next().value();
    EXPECT_EQ(actual.global_size, expected->global_size);
    ASSERT_EQ(actual.local_sample_count, expected->inputs.size(0));
    for (int index = actual.local_sample_count - 1; index >= 0; --index) {
      const int sample_count = actual.local_sample_count - index;
      const auto [inputs, targets] = actual.read_samples(index, sample_count);
      EXPECT_TRUE(inputs.equal(expected->inputs.narrow(0, index, sample_count)));
      EXPECT_TRUE(targets.equal(expected->targets.narrow(0, index, sample_count)));
    }
  }
  EXPECT_FALSE(on_demand_stream.read_next());
}

TEST(BatchStream, ReturnsEmptyBatchForRankWithoutSamples) {
  const Sampler sampler({.slice_count = 4, .max_extent = {8, 8}, .batch_size = 3, .shard = {1, 2}},
                        0);
  EXPECT_THAT(read_stream({create_ramp_dataset(4, {8, 8}), sampler, 0, 2}).batch_sizes,
              ElementsAre(1, 0));
}

TEST(BatchStream, RethrowsWorkerErrorOnEveryCall) {
  const auto dataset = create_ramp_dataset(9, {8, 8}, std::numeric_limits<float>::quiet_NaN());
  BatchStream stream(dataset, Sampler({.slice_count = 9, .max_extent = {8, 8}}, 0), 3, 2);
  for (int call_index = 0; call_index < 2; ++call_index) {
    EXPECT_THAT([&] { stream.read_next(); },
                ThrowsMessage<InputError>(HasSubstr("slice 3 contains 64 NaN")));
  }
}

TEST(LruCache, ReadsEachSliceOnceForAllPatches) {
  SamplerOptions options = kPatchOptions;
  options.slice_count = 23;
  options.group_size = 5;
  const Sampler sampler(options, 3);
  const StreamContents expected =
      read_stream({create_ramp_dataset(23, options.max_extent), sampler, 0, 0});
  for (const int worker_count : {0, 2, 16}) {
    const auto source = std::make_shared<RampReader>(23, options.max_extent);
    const auto dataset = create_ramp_dataset(23, options.max_extent);
    dataset->inputs = std::make_shared<LruCache>(source, options.group_size);
    EXPECT_EQ(read_stream({dataset, sampler, 0, worker_count}).inputs, expected.inputs);
    if (worker_count == 0) {  // workers may prefetch from the next group and evict a slice early
      EXPECT_EQ(source->get_read_count(), 23);
    }
  }
}

}  // namespace
}  // namespace denoise::data
