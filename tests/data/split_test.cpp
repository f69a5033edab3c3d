#include <gmock/gmock.h>

#include <set>

#include "core/random.h"
#include "data/split/duplicate_slices.h"
#include "data/split/split_indices.h"
#include "data/synthetic_slices.h"

namespace denoise::data {
namespace {

using testing::ElementsAre;

TEST(SplitIndices, AssignsEachPatientToOneSplit) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    Random random({seed});
    std::vector<int64_t> patient_ids{0, 1};
    const int max_patient_id = random.sample_int(1, 40);
    for (int remaining_count = random.sample_int(0, 400); remaining_count > 0; --remaining_count) {
      patient_ids.push_back(random.sample_int(0, max_patient_id));
    }
    const double validation_fraction = random.sample_uniform(0.001, 0.999);
    const SplitIndices split = split_by_patient(patient_ids, validation_fraction);
    ASSERT_FALSE(split.training.empty() || split.validation.empty());
    EXPECT_EQ(split.training.size() + split.validation.size(), patient_ids.size());
    std::set<int64_t> validation_patient_ids;
    for (const int slice_index : split.validation)
      validation_patient_ids.insert(patient_ids[slice_index]);
    for (const int slice_index : split.training)
      EXPECT_FALSE(validation_patient_ids.contains(patient_ids[slice_index]));
    if (max_patient_id > 20 && patient_ids.size() > 200) {
      EXPECT_NEAR(static_cast<double>(split.validation.size()) / patient_ids.size(),
                  validation_fraction, 0.06);
    }
  }
}

TEST(SplitIndices, SplitBySliceLeavesNoSplitEmpty) {
  EXPECT_THAT(split_by_slice(10, 0.2).validation, ElementsAre(8, 9));
  EXPECT_THAT(split_by_slice(2, 0.001).validation, ElementsAre(1));
  EXPECT_THAT(split_by_slice(2, 0.999).training, ElementsAre(0));
}

TEST(SplitIndices, LeavesGapOnlyInLongOrderedVolume) {
  const auto split_scan = [](int64_t slice_count, double phase_step) {
    const SyntheticReader targets(slice_count, generate_scan(phase_step));
    return split_volume(targets, find_first_occurrences(targets), 0.2);
  };
  const SplitIndices ordered_split = split_scan(100, 0.1);
  EXPECT_EQ(ordered_split.training.back(), 74);
  EXPECT_EQ(ordered_split.validation, split_by_slice(100, 0.2).validation);
  EXPECT_EQ(split_scan(1000, 0.1).training.size(), 800 - 32);
  EXPECT_EQ(split_scan(20, 0.1).training.size(), 16);

  const SyntheticReader shuffled_slices(100, generate_disks(0));
  EXPECT_EQ(
      split_volume(shuffled_slices, find_first_occurrences(shuffled_slices), 0.2).training.size(),
      80);
}

TEST(SplitIndices, AssignsDuplicatesToOneSplit) {
  const auto split_repeated_slices = [](int64_t period) {
    const SyntheticReader targets(15, [period](int64_t slice_index, int y, int x) {
      return generate_disks(0)(slice_index % period, y, x);
    });
    return split_volume(targets, find_first_occurrences(targets), 0.2);
  };
  EXPECT_THAT(split_repeated_slices(5).validation, ElementsAre(4, 9, 14));

  const std::vector<int32_t> first_occurrences{0, 1, 2, 1, 4, 4};
  EXPECT_THAT(remove_leaked_slices({{0, 1, 2, 5}, {3, 4}}, first_occurrences).training,
              ElementsAre(0, 2));
}

TEST(Overlap, IgnoresBlankSlicesAndEqualCenters) {
  // Slice 0 is constant and slice 1 has two values; the others differ only in one corner pixel.
  const auto generate_slices = [](int64_t first_value) {
    return [first_value](int64_t slice_index, int y, int x) -> double {
      if (slice_index < 2) return x < 3 ? slice_index : 0;
      return x + y == 0 ? first_value + slice_index : x % 3;
    };
  };
  const SyntheticReader training_slices(10, generate_slices(10));
  EXPECT_FALSE(find_overlap(training_slices, SyntheticReader(5, generate_slices(20))));
  const auto overlap = find_overlap(training_slices, SyntheticReader(5, generate_slices(16)));
  ASSERT_TRUE(overlap);
  EXPECT_EQ(overlap->validation_index, 2);
  EXPECT_EQ(overlap->training_index, 8);
  EXPECT_EQ(overlap->slice_count, 2);
}

}  // namespace
}  // namespace denoise::data
