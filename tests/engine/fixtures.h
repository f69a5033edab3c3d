#pragma once

// The engine's tests run on the device that DENOISE_TEST_DEVICE names; the default is the CPU.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/rand.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <string>

#include "config/layers.h"
#include "engine/device.h"
#include "engine/reference_module.h"
#include "engine/runner.h"
#include "engine/target.h"
#include "support/random_layers.h"

namespace denoise::testing {

inline distributed::Communicator& get_test_communicator() {
  static distributed::SingleProcessCommunicator communicator;
  return communicator;
}

inline engine::EngineOptions get_test_options() {
  const char* device = std::getenv("DENOISE_TEST_DEVICE");  // NOLINT(concurrency-mt-unsafe)
  return {.precision = engine::Precision::kFp32, .device = device != nullptr ? device : "cpu"};
}

inline c10::Device get_test_device() {
  static const c10::Device device =
      engine::initialize_device(get_test_options(), get_test_communicator());
  return device;
}

inline planner::Target get_test_target(bool use_libtorch = false) {
  planner::Target target = engine::make_target(get_test_options(), get_test_device());
  target.use_libtorch = use_libtorch;
  return target;
}

using config::load_preset;

inline at::Tensor generate_images(int slice_count, Extent extent, uint64_t seed,
                                  int channel_count = 1) {
  return at::rand({slice_count, channel_count, extent.height, extent.width},
                  at::detail::createCPUGenerator(seed));
}

/// Perturbs BatchNorm's tensors, whose initial values of 0 and 1 would mask errors.
inline engine::Model generate_model(const graph::Graph& graph, uint64_t seed) {
  engine::Model model(graph, seed, get_test_device());
  const at::Generator generator = at::detail::createCPUGenerator(seed);
  for (const auto& [name, tensor] : model.get_state()) {
    if (tensor.dim() != 1) continue;
    tensor.add_(at::rand(tensor.sizes(), generator).mul(0.3).to(get_test_device()));
  }
  return model;
}

inline double compute_norm(const at::Tensor& tensor) {
  return tensor.to(at::kDouble).norm().item<double>();
}

inline double compute_relative_error(const at::Tensor& actual, const at::Tensor& expected) {
  const double error = compute_norm(actual.cpu().to(at::kDouble).sub(expected.cpu()));
  return error == 0 ? 0 : error / compute_norm(expected);
}

inline engine::ReferenceStep run_fp64_step(const engine::Model& model, const at::Tensor& inputs,
                                           const at::Tensor& targets,
                                           engine::Loss loss = engine::Loss::kMse) {
  return engine::run_reference_step(model, inputs.to(at::kDouble),
                                    engine::create_loss_function(loss, targets.to(at::kDouble)),
                                    true);
}

inline void expect_gradients_match(const engine::Model& model,
                                   const engine::ReferenceStep& expected, double tolerance) {
  double max_norm = 0;
  for (const auto& [name, gradient] : expected.gradients) {
    max_norm = std::max(max_norm, compute_norm(gradient));
  }
  for (const auto& [name, gradient] : model.unflatten(model.get_flat_gradients())) {
    // A gradient that a later BatchNorm cancels is nearly zero, so its relative error is undefined.
    const at::Tensor& expected_gradient = expected.gradients.at(name);
    const double scale = std::max(compute_norm(expected_gradient), 1e-2 * max_norm);
    EXPECT_LT(compute_norm(gradient.cpu().sub(expected_gradient.cpu())) / scale, tolerance) << name;
  }
}

/// Compares the loss and the running statistics to 1e-4, and each gradient to `tolerance`.
inline void expect_step_matches(const engine::Model& model, const at::Tensor& loss,
                                const engine::ReferenceStep& expected, double tolerance) {
  EXPECT_LT(compute_relative_error(loss, expected.loss), 1e-4);
  for (const auto& [name, buffer] : model.get_buffers()) {
    EXPECT_LT(compute_relative_error(buffer, expected.buffers.at(name)), 1e-4) << name;
  }
  expect_gradients_match(model, expected, tolerance);
}

struct PlanConfig {
  int chunk_size = 1;
  double arena_fraction = 1;  // 0: the minimum arena; 1: the arena that retains every tensor
  bool use_libtorch = false;
  int max_tile_side = 0;  // 0: full slices
};

inline engine::PlannedRunnerOptions create_runner_options(const graph::Graph& graph,
                                                          const planner::Workload& workload,
                                                          PlanConfig config) {
  const planner::LoweredGraph lowered_graph(graph, get_test_target(config.use_libtorch), true,
                                            workload.get_fusion_options());
  planner::MemoryPlan plan;
  if (config.max_tile_side > 0) {
    const auto plan_tiles = [&](Bytes available_bytes) {
      return planner::plan_tiled_training(graph, lowered_graph.target, workload,
                                          config.max_tile_side, available_bytes);
    };
    const auto min_bytes = static_cast<double>(plan_tiles(0).get_total_bytes());
    const auto max_bytes = static_cast<double>(plan_tiles(64 * kGiB).get_total_bytes());
    plan.training =
        plan_tiles(static_cast<Bytes>(std::lerp(min_bytes, max_bytes, config.arena_fraction)));
    return {engine::Loss::kMse, lowered_graph.target, workload, plan};
  }
  const auto placements = lowered_graph.compute_full_placements(workload.training_extent);
  planner::RecomputePlanner planner(lowered_graph, placements);
  const auto find_schedule = [&](Bytes arena_bytes) {
    return planner.find_schedule(workload.batch_size, config.chunk_size, arena_bytes).value();
  };
  const Bytes max_bytes = find_schedule(std::numeric_limits<Bytes>::max()).arena_bytes;
  planner::CostedSchedule schedule =
      planner.build_min_memory_schedule(workload.batch_size, config.chunk_size);
  if (config.arena_fraction > 0) {
    const Bytes min_bytes = std::min(max_bytes, schedule.arena_bytes);
    schedule =
        find_schedule(min_bytes + static_cast<Bytes>(config.arena_fraction *
                                                     static_cast<double>(max_bytes - min_bytes)));
  }
  plan.training = {schedule, {}, lowered_graph.target, {}};
  plan.training->scratch.include_calls(lowered_graph, placements, config.chunk_size);
  return {engine::Loss::kMse, lowered_graph.target, workload, plan};
}

}  // namespace denoise::testing
