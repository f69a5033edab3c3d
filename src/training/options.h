#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "data/options.h"
#include "engine/options.h"
#include "graph/graph.h"
#include "optim/options.h"

namespace denoise::training {

/// The `model` section of a config.
struct ModelOptions {
  std::string name = "dilated";  // a label; `graph` defines the network
  graph::Graph graph;
  /// The requested channel count of `graph`, from which the config library builds it. If empty,
  /// each input slice has one channel.
  std::optional<int> input_channel_count;
  std::optional<std::filesystem::path> weights_path;  // safetensors file with the initial weights
  bool is_standardized = true;                        // see optim::Standardization

  /// If empty, BatchNorm is frozen when `weights_path` contains trained running statistics.
  std::optional<bool> freeze_batch_norm;

  /// Resolves `freeze_batch_norm`, assuming that imported statistics are trained.
  [[nodiscard]] bool is_batch_norm_frozen() const {
    return freeze_batch_norm.value_or(weights_path.has_value());
  }
};

/// The stopping criteria and batch size of a run.
struct TrainOptions {
  int epoch_count = 50;
  int batch_size = 64;                            // summed over all ranks
  std::optional<double> max_minutes;              // compresses the schedule into this training time
  std::optional<int> early_stopping_epoch_count;  // consecutive epochs without a new best score
};

/// All parameters of a Trainer.
struct TrainerOptions {
  ModelOptions model;
  TrainOptions train;
  data::DataOptions data;  // the Trainer uses the sampling fields and `check_pairs`
  engine::EngineOptions engine;
  optim::OptimizerOptions optimizer;
  uint64_t seed = 42;                // seeds the initial weights, sample order, crops and flips
  std::string settings_json = "{}";  // a JSON object that each checkpoint stores uninterpreted
};

}  // namespace denoise::training
