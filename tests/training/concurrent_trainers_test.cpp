// Uses the library as an application would: public headers only, without config::Settings, signal
// handlers or any initialization call.

#include <gtest/gtest.h>

#include <future>
#include <latch>
#include <memory>
#include <stop_token>
#include <vector>

#include "core/error.h"
#include "core/random.h"
#include "data/sources/in_memory_reader.h"
#include "support/temporary_directory.h"
#include "training/trainer.h"

namespace denoise::training {
namespace {

constexpr Extent kSliceExtent{24, 24};
constexpr int kTrainedEpochCount = 4;

/// Intensity ramps with uniform noise.
data::Dataset generate_ramp_dataset(int slice_count, uint64_t seed) {
  Random random{seed};
  std::vector<float> inputs;
  std::vector<float> targets;
  for (int slice_index = 0; slice_index < slice_count; ++slice_index) {
    const double slope = random.sample_uniform(0.01, 0.03);
    for (int64_t pixel_index = 0; pixel_index < kSliceExtent.get_pixel_count(); ++pixel_index) {
      const double value = 0.1 + slope * static_cast<double>(pixel_index % kSliceExtent.width);
      targets.push_back(static_cast<float>(value));
      inputs.push_back(static_cast<float>(value + random.sample_uniform(-0.05, 0.05)));
    }
  }
  return {std::make_shared<data::InMemoryReader>(inputs, kSliceExtent),
          std::make_shared<data::InMemoryReader>(targets, kSliceExtent)};
}

class RampSource final : public data::DataSource {
 public:
  [[nodiscard]] data::Dataset open_split(data::Split split,
                                         std::optional<int> /*epoch*/) const override {
    return split == data::Split::kTrain ? training_set_ : validation_set_;
  }

  [[nodiscard]] data::DatasetMetadata get_metadata() const override {
    return {.fingerprint = "ramps"};
  }

 private:
  data::Dataset training_set_ = generate_ramp_dataset(32, 1);
  data::Dataset validation_set_ = generate_ramp_dataset(4, 2);
};

TrainerOptions create_trainer_options(int channel_count) {
  namespace ops = graph::ops;
  TrainerOptions options;
  graph::Graph& graph = options.model.graph;
  graph.add_node({ops::Conv(channel_count, 3, 1, 1, 1), "features", {0}});
  graph.add_node({ops::BatchNorm{}, "norm", {1}});
  graph.add_node({ops::Relu{}, "relu", {2}});
  graph.add_node({ops::Conv(1, 3, 1, 1, 1), "residual", {3}});
  graph.add_node({ops::Add{}, "output", {0, 4}});
  options.train.epoch_count = kTrainedEpochCount;
  options.train.batch_size = 4;
  return options;
}

class StepListener final : public Listener {
 public:
  explicit StepListener(std::function<void(const StepEvent&)> callback)
      : callback_(std::move(callback)) {}

  void on_step(const StepEvent& event) override { callback_(event); }

 private:
  std::function<void(const StepEvent&)> callback_;
};

/// Trains a model with `channel_count` hidden channels, and returns its final flat parameters.
at::Tensor train_model(int channel_count, const std::filesystem::path& output_directory,
                       const std::vector<Listener*>& listeners = {},
                       const std::stop_token& stop_token = {}) {
  distributed::SingleProcessCommunicator communicator;
  checkpoint::RunDirectory run_directory(output_directory, {});
  Trainer trainer(create_trainer_options(channel_count), std::make_shared<RampSource>(), at::kCPU,
                  communicator, stop_token, &run_directory);
  trainer.run_training(listeners);
  const checkpoint::EpochRecord& last_epoch = trainer.get_progress().history.back();
  EXPECT_EQ(last_epoch.epoch, kTrainedEpochCount);
  EXPECT_GT(last_epoch.val_psnr, last_epoch.input_psnr);
  return trainer.get_model().get_flat_parameters();
}

TEST(ConcurrentTrainers, CancellingOneLeavesTheOtherUnaffectedAndIsResumable) {
  const TemporaryDirectory directory;
  const at::Tensor expected_narrow_parameters = train_model(8, directory / "narrow-reference");
  const at::Tensor expected_wide_parameters = train_model(16, directory / "wide-reference");

  // The stop is requested while both trainers are within their second epoch.
  std::latch second_epoch_latch(2);
  std::stop_source stop_source;
  const auto is_synchronization_step = [](const StepEvent& event) {
    return event.epoch == 2 && event.completed_sample_count == 12;
  };
  StepListener waiting_listener([&](const StepEvent& event) {
    if (is_synchronization_step(event)) second_epoch_latch.arrive_and_wait();
  });
  StepListener cancelling_listener([&](const StepEvent& event) {
    if (!is_synchronization_step(event)) return;
    stop_source.request_stop();
    second_epoch_latch.arrive_and_wait();
  });
  auto completed_run = std::async(std::launch::async, [&] {
    return train_model(8, directory / "narrow", {&waiting_listener});
  });
  auto cancelled_run = std::async(std::launch::async, [&] {
    return train_model(16, directory / "wide", {&cancelling_listener}, stop_source.get_token());
  });
  EXPECT_THROW(cancelled_run.get(), Cancelled);
  EXPECT_TRUE(completed_run.get().equal(expected_narrow_parameters));

  std::vector<int64_t> resumed_sample_counts;
  StepListener recording_listener([&](const StepEvent& event) {
    if (event.epoch <= 2) resumed_sample_counts.push_back(event.completed_sample_count);
  });
  EXPECT_TRUE(
      train_model(16, directory / "wide", {&recording_listener}).equal(expected_wide_parameters));
  ASSERT_FALSE(resumed_sample_counts.empty());
  EXPECT_GE(resumed_sample_counts.front(), 12);
}

}  // namespace
}  // namespace denoise::training
