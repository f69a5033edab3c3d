#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "checkpoint/options.h"
#include "core/extent.h"
#include "ct/options.h"
#include "data/options.h"
#include "engine/options.h"
#include "inference/options.h"
#include "optim/options.h"
#include "training/options.h"

namespace denoise::config {

/// The extent of the synthetic images of `bench`, in pixels.
struct BenchSettings {
  int height = 362;
  std::optional<int> width;  // empty: equal to `height`

  [[nodiscard]] Extent get_extent() const { return {height, width.value_or(height)}; }
};

/// The options of all libraries. keys.cpp maps each config key to a field; load.h reads them.
struct Settings {
  data::DataOptions data;
  ct::FbpOptions fbp;
  training::ModelOptions model;
  training::TrainOptions train;
  engine::EngineOptions engine;
  optim::OptimizerOptions optimizer;
  inference::InferenceOptions inference;
  checkpoint::CheckpointOptions checkpoint;
  BenchSettings bench;
  uint64_t seed = 42;
  std::filesystem::path output_directory = "runs/lodopab";
  /// Builds the network of `model.layers` for an input channel count; empty for a preset. That
  /// count depends on keys that may be set later, so `model.graph` is built last; see network.h.
  std::function<graph::Graph(int input_channel_count)> build_custom_network;
};

/// The options of a Trainer, with `settings` serialized in `settings_json`.
training::TrainerOptions create_trainer_options(const Settings& settings);

}  // namespace denoise::config
