#pragma once

#include <string>
#include <vector>

#include "config/load.h"
#include "engine/device.h"
#include "training/setup.h"

namespace denoise::training {

inline constexpr optim::ImageStatistics kTestStatistics{
    .mean = 0.17, .stddev = 0.1, .rms_error = 0.02};

/// A model on the CPU, defined by `--set` overrides, with factories for the objects that use it.
struct CpuModel {
  explicit CpuModel(const std::vector<std::string>& overrides)
      : options(config::create_trainer_options(config::load_settings({}, overrides))),
        model(create_model(options, {}, at::kCPU)) {
    engine::initialize_threads(options.engine, communicator);
  }

  engine::Engine create_engine(int batch_size, Extent training_extent, Extent inference_extent) {
    return {
        model, options.engine, {batch_size, training_extent, inference_extent, {}}, communicator};
  }

  [[nodiscard]] optim::Standardization create_standardization(
      const optim::ImageStatistics& statistics) const {
    return {options.model.graph, statistics, options.engine.loss};
  }

  distributed::SingleProcessCommunicator communicator;
  TrainerOptions options;
  engine::Model model;
};

inline double compute_relative_error(const at::Tensor& actual, const at::Tensor& expected) {
  return actual.sub(expected).norm().div(expected.norm()).item<double>();
}

}  // namespace denoise::training
