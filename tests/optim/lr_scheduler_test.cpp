#include "optim/lr_scheduler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "core/random.h"

namespace denoise::optim {
namespace {

constexpr int kBatchesPerEpoch = 7;
constexpr double kStandardMomentum = graph::ops::BatchNorm::kDefaultMomentum;

/// Records the hyperparameters of a run in which each step takes one second.
struct SimulatedRun {
  OptimizerOptions options;
  RunLength length{.epoch_count = 50, .batches_per_epoch = kBatchesPerEpoch};
  bool is_pretrained = false;
  TrainPosition position;
  SchedulerState state;
  std::vector<StepHyperparameters> steps;

  void run_until_epoch(int last_epoch) {
    const LrScheduler scheduler(options, length, is_pretrained);
    while (!scheduler.is_run_complete(position) && position.epoch_count < last_epoch) {
      for (; !scheduler.is_epoch_complete(position);
           ++position.batch_count, ++position.step_count, ++position.elapsed_seconds) {
        steps.push_back(scheduler.advance_state(position, state));
      }
      ++position.epoch_count;
      position.batch_count = 0;
    }
  }

  void run_to_completion() { run_until_epoch(length.epoch_count); }

  [[nodiscard]] int64_t count_adam_steps() const {
    return std::ranges::count(steps, OptimizerType::kAdam, &StepHyperparameters::optimizer);
  }
};

TEST(LrScheduler, RoundsAdamEpochCountDown) {
  for (const auto& [epoch_count, switch_fraction, adam_epoch_count] :
       {std::tuple{50, 0.8, 40}, {7, 0.5, 3}, {100, 0.29, 29}, {3, 0.0, 0}, {3, 1.0, 3}}) {
    SimulatedRun run;
    run.length.epoch_count = epoch_count;
    run.options.switch_fraction = switch_fraction;
    run.run_to_completion();
    EXPECT_EQ(run.count_adam_steps(), adam_epoch_count * kBatchesPerEpoch);
  }
}

TEST(LrScheduler, WarmsUpForAtLeast20StepsUnlessWarmupIsZero) {
  for (const auto& [warmup_fraction, expected_factor] : {std::pair{0.05, 0.05}, {0.0, 1.0}}) {
    SimulatedRun run;
    run.length.epoch_count = 2;
    run.options.warmup_fraction = warmup_fraction;
    run.run_until_epoch(1);
    EXPECT_DOUBLE_EQ(run.steps.front().learning_rate,
                     expected_factor * run.options.adam.learning_rate);
  }
}

TEST(LrScheduler, IncreasesBatchNormMomentumOnlyForNewNetwork) {
  SimulatedRun new_run;
  new_run.run_to_completion();
  EXPECT_EQ(new_run.steps.front().batch_norm_momentum, 1);
  EXPECT_EQ(new_run.steps.at(36).batch_norm_momentum, kStandardMomentum);

  SimulatedRun pretrained_run;
  pretrained_run.is_pretrained = true;
  pretrained_run.run_until_epoch(1);
  EXPECT_EQ(pretrained_run.steps.front().batch_norm_momentum, kStandardMomentum);
}

TEST(LrScheduler, StartupOffsetDisablesMinimumWarmupAndIncreasedMomentum) {
  SimulatedRun run;
  run.length.epoch_count = 2;
  run.state.startup_step_offset = kStartupStepCount;
  run.run_until_epoch(1);
  EXPECT_EQ(run.steps.front().learning_rate, run.options.adam.learning_rate);
  EXPECT_EQ(run.steps.front().batch_norm_momentum, kStandardMomentum);
}

TEST(LrScheduler, ConstantScheduleHasNoWarmupOrDecay) {
  SimulatedRun run;
  run.options.schedule = LrSchedule::kConstant;
  run.options.sgd.learning_rate = 0.5;
  run.run_to_completion();
  EXPECT_EQ(run.steps.front().learning_rate, run.options.adam.learning_rate);
  EXPECT_EQ(run.steps.back().learning_rate, 0.5);
}

TEST(LrScheduler, TimeLimitCompressesSwitchAndDecay) {
  SimulatedRun run;
  run.length.epoch_count = 100'000;
  run.length.max_minutes = 10;
  run.run_to_completion();
  EXPECT_EQ(run.steps.size(), 600);
  EXPECT_NEAR(run.count_adam_steps(), 480, 1);
  EXPECT_NEAR(run.steps.back().learning_rate / run.options.sgd.learning_rate,
              run.options.final_lr_factor, 1e-4);
}

TEST(LrScheduler, ExtendingRunNeverRaisesLearningRateOrReturnsToAdam) {
  Random random({1});
  for (int trial_index = 0; trial_index < 200; ++trial_index) {
    SimulatedRun run;
    run.options.sgd.learning_rate = run.options.adam.learning_rate;
    run.options.switch_fraction = random.sample_uniform();
    run.length.epoch_count = random.sample_int(1, 20);
    run.run_until_epoch(random.sample_int(1, run.length.epoch_count));
    const size_t original_step_count = run.steps.size();
    run.length.epoch_count += random.sample_int(1, 200);
    run.run_to_completion();
    for (size_t i = original_step_count; i < run.steps.size(); ++i) {
      ASSERT_LE(run.steps[i].learning_rate, run.steps[i - 1].learning_rate);
      ASSERT_GE(run.steps[i].optimizer, run.steps[i - 1].optimizer);
    }
    EXPECT_GT(run.steps.back().learning_rate, 0);
  }
}

}  // namespace
}  // namespace denoise::optim
