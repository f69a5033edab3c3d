#include "training/train_state.h"

#include <ATen/ops/rand.h>
#include <ATen/ops/scalar_tensor.h>
#include <gtest/gtest.h>

#include <cmath>

#include "cpu_model.h"

namespace denoise::training {
namespace {

TEST(TrainState, OverflowLeavesWeightsMomentsAndAdamStepCountUnchanged) {
  const std::vector<std::string> overrides{
      "model.layers=[{type: conv, channels: 2, kernel: 1}, {type: conv, channels: 2, kernel: 3}, "
      "{type: conv, channels: 1, kernel: 1}]",
      "optimizer.muon={lr: 0.1, weight_decay: 0.1}"};
  for (const auto optimizer : {optim::OptimizerType::kAdam, optim::OptimizerType::kSgd}) {
    std::vector<at::Tensor> final_parameters;
    for (const std::vector<int>& overflow_flags : {std::vector{0, 0}, {1, 0, 1, 0}}) {
      CpuModel cpu_model(overrides);
      engine::Engine engine = cpu_model.create_engine(1, {8, 8}, {});
      TrainState state(cpu_model.model, engine, cpu_model.options.optimizer,
                       cpu_model.create_standardization(kTestStatistics));
      for (const int overflow_flag : overflow_flags) {
        cpu_model.model.get_flat_gradients().fill_(overflow_flag == 1 ? INFINITY : 0.5);
        state.apply_step(
            {at::scalar_tensor(overflow_flag == 1 ? NAN : 0.25), at::scalar_tensor(overflow_flag)},
            /*sample_count=*/4, {optimizer, 0.1, 0.1});
      }
      EXPECT_EQ(state.read_mean_loss(), 0.25);
      final_parameters.push_back(cpu_model.model.get_flat_parameters());
    }
    EXPECT_TRUE(final_parameters[0].equal(final_parameters[1])) << optim::to_string(optimizer);
  }
}

// The boundary layers have several input and output channels, and the last has a transposed weight.
TEST(TrainState, MuonStepOfSizeZeroPreservesStandardizedWeights) {
  CpuModel cpu_model(
      {"model.layers=[{type: pixel_unshuffle}, {type: conv, channels: 6, kernel: 3}, "
       "{type: conv_transpose, channels: 4, kernel: 1}, {type: pixel_shuffle}]",
       "optimizer.muon.lr=0.1"});
  engine::Engine engine = cpu_model.create_engine(1, {8, 8}, {});
  const at::Tensor expected = cpu_model.model.get_flat_parameters().clone();
  TrainState state(cpu_model.model, engine, cpu_model.options.optimizer,
                   cpu_model.create_standardization(kTestStatistics));
  const at::Tensor images = at::rand({1, 1, 8, 8});
  state.apply_step(engine.train_step(images, images), 1, {});
  EXPECT_LT(compute_relative_error(cpu_model.model.get_flat_parameters(), expected), 1e-5);
}

TEST(TrainState, MomentumOfOneReplacesRunningStatisticsWithBatchStatistics) {
  CpuModel cpu_model(
      {"model.layers=[{type: batch_norm, name: norm, momentum: 0.3}, "
       "{type: conv, channels: 1, kernel: 1}]"});
  engine::Engine engine = cpu_model.create_engine(2, {8, 8}, {});
  TrainState state(cpu_model.model, engine, cpu_model.options.optimizer,
                   cpu_model.create_standardization({}));
  const at::Tensor images = at::rand({2, 1, 8, 8});
  state.apply_step(engine.train_step(images, images), 2, {.batch_norm_momentum = 1});
  const engine::NamedTensors& buffers = cpu_model.model.get_buffers();
  EXPECT_LT(compute_relative_error(buffers.at("norm.running_mean"), images.mean()), 1e-4);
  EXPECT_LT(compute_relative_error(buffers.at("norm.running_var"), images.var()), 1e-4);
}

}  // namespace
}  // namespace denoise::training
