#include "data/loader/sampler.h"

#include <gmock/gmock.h>

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "core/random.h"

namespace denoise::data {
namespace {

SamplerOptions create_patch_options(int64_t slice_count) {
  return {.slice_count = slice_count,
          .max_extent = {12, 10},
          .batch_size = 7,
          .patch_size = 8,
          .patches_per_slice = 3,
          .shuffle = true,
          .augment = true,
          .seed = 42};
}

TEST(Sampler, VisitsEachSliceEquallyOften) {
  for (const int slice_count : {1, 2, 5, 64, 65, 1000, 35820}) {
    const Sampler sampler(create_patch_options(slice_count), 1);
    std::vector<int> visit_counts(slice_count);
    for (int i = 0; i < 3 * slice_count; ++i) ++visit_counts.at(sampler.get_sample(i).slice_index);
    EXPECT_THAT(visit_counts, testing::Each(3)) << slice_count;
  }
}

TEST(Sampler, SamplesPermutationsUniformly) {
  std::map<std::tuple<int64_t, int64_t, int64_t>, int> permutation_counts;
  for (int epoch = 0; epoch < 12000; ++epoch) {
    const Sampler sampler(create_patch_options(4), epoch);
    ++permutation_counts[{sampler.get_sample(0).slice_index, sampler.get_sample(1).slice_index,
                          sampler.get_sample(2).slice_index}];
  }
  EXPECT_EQ(permutation_counts.size(), 24);
  for (const auto& [permutation, occurrence_count] : permutation_counts) {
    EXPECT_NEAR(occurrence_count, 500, 90);
  }
}

// Resuming in another process or with a later version requires exactly these samples.
TEST(Sampler, MatchesGoldenSamples) {
  const Sampler sampler(create_patch_options(1000), 3);
  std::vector<int64_t> fields;
  for (const int sample_index : {0, 1, 2999}) {
    const auto [slice_index, origin, orientation] = sampler.get_sample(sample_index);
    fields.insert(fields.end(), {slice_index, origin.y, origin.x, orientation.flip_rows,
                                 orientation.flip_columns, orientation.transpose});
  }
  EXPECT_THAT(fields,
              testing::ElementsAre(357, 1, 2, 1, 1, 0, 575, 2, 1, 0, 1, 0, 752, 0, 2, 1, 1, 0));
  EXPECT_NE(Sampler(create_patch_options(1000), 4).get_sample(0), sampler.get_sample(0));
}

TEST(Sampler, CoversEveryOriginAndOrientation) {
  std::set<std::tuple<Offset, bool, bool, bool>> transforms;
  const Sampler sampler(create_patch_options(1000), 0);
  for (int i = 0; i < 3000; ++i) {
    const auto [slice_index, origin, orientation] = sampler.get_sample(i);
    transforms.emplace(origin, orientation.flip_rows, orientation.flip_columns,
                       orientation.transpose);
  }
  EXPECT_EQ(transforms.size(), 5 * 3 * 8);
}

TEST(Sampler, NeverTransposesNonSquareSlice) {
  SamplerOptions options = create_patch_options(100);
  options.patch_size = 0;
  EXPECT_EQ(options.get_sample_count(), 100);
  const Sampler sampler(options, 0);
  for (int i = 0; i < 100; ++i) EXPECT_FALSE(sampler.get_sample(i).orientation.transpose);
}

TEST(Sampler, AssignsEachSampleToExactlyOneRank) {
  for (const int rank_count : {1, 2, 3, 9}) {
    SamplerOptions options = create_patch_options(10);
    int64_t expected_index = 0;
    for (int64_t batch_index = 0; batch_index < options.get_batch_count(); ++batch_index) {
      for (int rank = 0; rank < rank_count; ++rank) {
        options.shard = {rank, rank_count};
        const auto [first_index, sample_count] = Sampler(options, 0).get_local_range(batch_index);
        EXPECT_EQ(first_index, expected_index);
        expected_index += sample_count;
      }
    }
    EXPECT_EQ(expected_index, 30);
  }
}

TEST(Sampler, SamplesAllPatchesOfSliceWithinOneGroup) {
  Random random({11});
  for (int trial_index = 0; trial_index < 200; ++trial_index) {
    SamplerOptions options = create_patch_options(random.sample_int(1, 60));
    options.group_size = random.sample_int(1, 20);
    options.patches_per_slice = random.sample_int(1, 6);
    const Sampler sampler(options, trial_index);
    std::vector<int> patch_counts(options.slice_count);
    int64_t active_slice_count = 0;
    for (int64_t i = 0; i < options.get_sample_count(); ++i) {
      int& patch_count = patch_counts.at(sampler.get_sample(i).slice_index);
      if (++patch_count == 1) ++active_slice_count;
      ASSERT_LE(active_slice_count, options.group_size);
      if (patch_count == options.patches_per_slice) --active_slice_count;
    }
    EXPECT_THAT(patch_counts, testing::Each(options.patches_per_slice));
  }
}

}  // namespace
}  // namespace denoise::data
