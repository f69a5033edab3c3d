#include "training/checkpointer.h"

#include <ATen/ops/rand.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cmath>
#include <thread>

#include "cpu_model.h"
#include "io/tensor/safetensors.h"
#include "support/temporary_directory.h"
#include "training/divergence.h"

namespace denoise::training {
namespace {

class CheckpointerTest : public testing::Test {
 protected:
  void commit_training_step() {
    const engine::StepResult step_result = engine.train_step(images, images);
    checkpointer.commit_step([&](TrainState& locked_state) {
      locked_state.apply_step(step_result, 2, {.learning_rate = 0.1});
    });
  }

  [[nodiscard]] bool has_checkpoint() const {
    return run_directory.get_store().find_last_id().has_value();
  }

  TemporaryDirectory directory;
  checkpoint::RunDirectory run_directory{directory.get_path(), {}};
  CpuModel cpu_model{
      {"model.layers=[{type: batch_norm, name: norm}, {type: conv, channels: 1, kernel: 1}]"}};
  engine::Engine engine = cpu_model.create_engine(2, {8, 8}, {});
  TrainState state{cpu_model.model, engine, cpu_model.options.optimizer,
                   cpu_model.create_standardization({})};
  Checkpointer checkpointer{state, cpu_model.options, &run_directory};
  at::Tensor images = at::rand({2, 1, 8, 8});

 private:
  void SetUp() override { run_directory.begin_run({}); }
};

TEST_F(CheckpointerTest, OmitsRunningStatisticsOfUncommittedStep) {
  commit_training_step();
  const at::Tensor& running_mean = cpu_model.model.get_buffers().at("norm.running_mean");
  const at::Tensor committed_mean = running_mean.clone();
  engine.train_step(images, images);
  ASSERT_FALSE(running_mean.equal(committed_mean));

  checkpointer.save_last_committed();
  const io::SafetensorsFile file(run_directory.get_store().get_path({0, 1}) /
                                 checkpoint::kModelFile);
  EXPECT_TRUE(file.read_tensor("norm.running_mean").equal(committed_mean));
}

TEST_F(CheckpointerTest, SaveFromAnotherThreadWaitsForCommit) {
  std::jthread save_thread;
  checkpointer.commit_step([&](TrainState& locked_state) {
    save_thread = std::jthread([this] { checkpointer.save_last_committed(); });
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    locked_state.get_progress().position.batch_count = 3;
  });
  save_thread.join();
  EXPECT_EQ(run_directory.get_store().find_last_id().value().batch_count, 3);
}

TEST_F(CheckpointerTest, SavesOnFailureOnlyAfterFirstStep) {
  checkpointer.save_on_failure();
  EXPECT_FALSE(has_checkpoint());
  commit_training_step();
  checkpointer.save_on_failure();
  EXPECT_TRUE(has_checkpoint());
}

TEST_F(CheckpointerTest, RejectsSaveAfterFailedCommit) {
  commit_training_step();
  EXPECT_THROW(checkpointer.commit_step([](TrainState& /*state*/) { throw Error("test"); }), Error);
  checkpointer.save_on_failure();
  EXPECT_THROW(checkpointer.save_last_committed(), Error);
  EXPECT_FALSE(has_checkpoint());
}

TEST_F(CheckpointerTest, RejectsNonFiniteWeights) {
  cpu_model.model.get_flat_parameters().fill_(NAN);
  EXPECT_THROW(checkpointer.save_last_committed(), DivergenceError);
  EXPECT_FALSE(has_checkpoint());
}

}  // namespace
}  // namespace denoise::training
