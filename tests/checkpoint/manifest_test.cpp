#include "checkpoint/manifest.h"

#include <gtest/gtest.h>

namespace denoise::checkpoint {
namespace {

TEST(Manifest, PreservesSettingsJsonWithoutInterpretingIt) {
  const std::string settings_json = R"({"unknown":[1,{"key":null}],"learning_rate":0.1})";
  const Checkpoint checkpoint = parse_manifest(format_manifest(settings_json, {}), "");
  EXPECT_EQ(checkpoint.settings_json, settings_json);
  EXPECT_EQ(checkpoint.progress.scheduler_state.startup_step_offset, 0);
  EXPECT_EQ(checkpoint.progress.selection_version, data::SelectionVersion::kV2);
}

TEST(Manifest, SetsFieldsThatFormat1Lacks) {
  const std::string manifest = R"({"format": 1, "settings": {"data.inputs": "/low.npy"},
                                   "schedule": {"warmth": 1.0}, "history": []})";
  const TrainProgress progress = parse_manifest(manifest, "").progress;
  EXPECT_EQ(progress.selection_version, data::SelectionVersion::kV1);
  EXPECT_EQ(progress.scheduler_state.startup_step_offset, optim::kStartupStepCount);
  EXPECT_EQ(progress.value_range, "0..1");
  EXPECT_TRUE(progress.domain.is_estimated);
  EXPECT_EQ(progress.domain.source, TrainingDomain::kImage);

  const TrainProgress round_trip_progress =
      parse_manifest(format_manifest("{}", progress), "").progress;
  EXPECT_EQ(round_trip_progress.selection_version, data::SelectionVersion::kV1);
  EXPECT_EQ(round_trip_progress.scheduler_state.startup_step_offset, optim::kStartupStepCount);
}

}  // namespace
}  // namespace denoise::checkpoint
