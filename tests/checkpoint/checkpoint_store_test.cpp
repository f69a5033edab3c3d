#include "checkpoint/checkpoint_store.h"

#include <gtest/gtest.h>

#include <fstream>

#include "platform/files.h"
#include "support/temporary_directory.h"

namespace denoise::checkpoint {
namespace {

TEST(FindCheckpoint, RetriesWhenCheckpointIsPrunedDuringLoad) {
  const TemporaryDirectory directory;
  CheckpointStore store(directory.get_path());
  TrainProgress progress;
  const auto save_next_epoch = [&] {
    const int epoch = ++progress.position.epoch_count;
    progress.history.push_back({.epoch = epoch, .hyperparameters = {}, .val_psnr = 30.0 + epoch});
    const std::filesystem::path path = store.get_path({epoch, 0});
    std::filesystem::create_directories(path);
    for (const char* name : {kModelFile, kTrainingFile}) std::ofstream(path / name) << epoch;
    write_checkpoint_metadata(path, "{}", progress);
    store.add_checkpoint({epoch, 0});
    store.prune_checkpoints(/*keep_count=*/1, /*pending_count=*/0, {});
  };
  save_next_epoch();
  std::string model_content;
  const Checkpoint checkpoint = find_checkpoint(
      directory.get_path(), CheckpointSelection::kBest, [&](const Checkpoint& selected) {
        if (progress.position.epoch_count < 3) save_next_epoch();
        model_content = platform::read_file(selected.directory / kModelFile);
      });
  EXPECT_EQ(model_content, "3");
  EXPECT_EQ(checkpoint.score.value().val_psnr, 33);
  EXPECT_FALSE(checkpoint.is_named_directly);
  EXPECT_TRUE(find_checkpoint(checkpoint.directory, CheckpointSelection::kBest).is_named_directly);
}

}  // namespace
}  // namespace denoise::checkpoint
