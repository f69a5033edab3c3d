#include <ATen/ops/ones.h>
#include <c10/core/InferenceMode.h>

#include "engine/fixtures.h"
#include "engine/loss.h"

namespace denoise::testing {
namespace {

struct StepCase {
  graph::Graph graph;
  at::Tensor inputs;
  at::Tensor targets;
  engine::Loss loss = engine::Loss::kMse;
  bool shares_state = false;
  int extra_slice_count = 0;  // by which the planned batch size exceeds the actual one
};

struct StepOutcome {
  engine::Model model;
  at::Tensor loss;
};

StepCase generate_step_case(const graph::Graph& graph, int slice_count, Extent extent) {
  return {graph, generate_images(slice_count, extent, 1, graph.get_input_channel_count()),
          generate_images(slice_count, extent, 2, graph.get_output_channel_count())};
}

StepOutcome run_planned_step(const StepCase& step_case, PlanConfig config) {
  const at::Tensor& inputs = step_case.inputs;
  planner::Workload workload{static_cast<int>(inputs.size(0)) + step_case.extra_slice_count,
                             {static_cast<int>(inputs.size(2)), static_cast<int>(inputs.size(3))},
                             {},
                             {}};
  engine::add_loss_requirements(workload, step_case.loss, step_case.graph,
                                get_test_device().is_cuda());
  engine::PlannedRunnerOptions options = create_runner_options(step_case.graph, workload, config);
  options.loss = step_case.loss;
  if (step_case.shares_state) options.plan.training->scratch.share_state(step_case.graph);
  StepOutcome outcome{generate_model(step_case.graph, 7), {}};
  outcome.loss = engine::create_planned_runner(outcome.model, options)
                     ->train_step(inputs, step_case.targets, at::ones({}, get_test_device()));
  return outcome;
}

void expect_matches_autograd(const StepCase& step_case, const std::vector<PlanConfig>& configs,
                             double tolerance) {
  const auto expected = run_fp64_step(generate_model(step_case.graph, 7), step_case.inputs,
                                      step_case.targets, step_case.loss);
  for (const PlanConfig& config : configs) {
    SCOPED_TRACE(::testing::Message()
                 << "chunk_size " << config.chunk_size << ", arena_fraction "
                 << config.arena_fraction << ", use_libtorch " << config.use_libtorch
                 << ", max_tile_side " << config.max_tile_side);
    const StepOutcome outcome = run_planned_step(step_case, config);
    expect_step_matches(outcome.model, outcome.loss, expected, tolerance);
  }
}

TEST(PlannedStep, MatchesAutogradOnRandomGraphsShapesBatchesAndBudgets) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Random random{seed, 1};
    const bool has_relus = seed % 2 == 1;
    const double tolerance = has_relus ? 1e-2 : 1e-4;
    const int slice_count = random.sample_int(1, 7);
    StepCase step_case =
        generate_step_case(generate_random_graph(seed, {.has_relus = has_relus}), slice_count,
                           {random.sample_int(9, 30), random.sample_int(9, 75)});
    if (has_relus && seed % 3 == 0) step_case.loss = engine::Loss::kL1;
    const int chunk_size = random.sample_int(1, slice_count);
    expect_matches_autograd(step_case,
                            {{chunk_size, 1}, {1, 0}, {chunk_size, random.sample_uniform(), true}},
                            tolerance);
    step_case.extra_slice_count = random.sample_int(0, 3);
    expect_matches_autograd(step_case, {{chunk_size, random.sample_uniform()}}, tolerance);
  }
}

TEST(PlannedStep, MatchesAutogradWithSeveralChannelsAndLibtorchOps) {
  for (uint64_t seed = 500; seed < 512; ++seed) {
    SCOPED_TRACE(seed);
    const graph::Graph graph =
        generate_random_graph(seed, {.has_relus = false,
                                     .has_tanh = true,
                                     .input_channel_count = 3,
                                     .output_channel_count = 1 + static_cast<int>(seed % 3)});
    expect_matches_autograd(generate_step_case(graph, 3, {14, 19}), {{2, 1}, {1, 0}}, 1e-4);
  }
}

TEST(PlannedStep, TilesMatchAutogradOnRandomGraphsShapesAndBudgets) {
  for (uint64_t seed = 600; seed < 660; ++seed) {
    SCOPED_TRACE(seed);
    Random random{seed, 1};
    const bool has_relus = seed % 3 == 0;
    const graph::Graph graph =
        generate_random_graph(seed, {.has_relus = has_relus,
                                     .has_tanh = seed % 5 == 0,
                                     .output_channel_count = seed % 7 == 0 ? 2 : 1});
    const Extent extent{random.sample_int(9, 40), random.sample_int(9, 50)};
    StepCase step_case = generate_step_case(graph, random.sample_int(1, 3), extent);
    step_case.extra_slice_count = random.sample_int(0, 1);
    step_case.shares_state = seed % 2 == 0 && get_test_device().is_cpu();
    expect_matches_autograd(step_case,
                            {{1, 0, false, random.sample_int(7, 30)},
                             {1, random.sample_uniform(), seed % 4 == 0, random.sample_int(3, 30)}},
                            has_relus ? 1e-2 : 1e-4);
  }
}

TEST(PlannedStep, MatchesAutogradOnRandomLayersInSlicesAndTiles) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    Random random{seed, 1};
    const bool is_tileable = seed % 3 != 0;
    const bool is_smooth = seed % 5 < 3;
    const graph::Graph graph =
        generate_random_layers(seed, {is_tileable, seed % 4 == 0 ? 3 : 1, is_smooth});
    SCOPED_TRACE(::testing::Message() << "seed " << seed << "\n" << config::format_layers(graph));
    EXPECT_EQ(
        config::parse_layers(config::format_layers(graph), "test", graph.get_input_channel_count()),
        graph);
    constexpr int kMinSide = RandomLayerGenerator::kMinSide;
    const Extent extent{random.sample_int(kMinSide, 24), random.sample_int(kMinSide, 30)};
    StepCase step_case = generate_step_case(graph, 2, extent);
    step_case.shares_state = seed % 2 == 0 && get_test_device().is_cpu();
    std::vector<PlanConfig> configs{
        {random.sample_int(1, 2), seed % 4 == 1 ? 0.0 : 1.0, seed % 11 == 0}};
    if (is_tileable) configs.push_back({1, 1, seed % 7 == 0, random.sample_int(6, 14)});
    expect_matches_autograd(step_case, configs, is_smooth ? 1e-4 : 1e-2);
  }
}

TEST(PlannedStep, MaxPoolCountsEqualMaximaOnce) {
  GraphBuilder builder;
  const ops::Upsample nearest{{}, 2, ops::Upsample::Mode::kNearest};
  builder.add_node(ops::MaxPool{}, {builder.add_node(nearest, {builder.add_conv(0, 1, 3)})});
  expect_matches_autograd(generate_step_case(builder.graph, 2, {16, 16}), {{2, 1}}, 1e-4);
}

TEST(PlannedStep, InstanceNormIsAccurateForLargeMean) {
  GraphBuilder builder;
  builder.add_conv(builder.add_node(ops::InstanceNorm{}, {0}), 1, 3);
  const StepCase step_case = generate_step_case(builder.graph, 2, {40, 40});
  step_case.inputs.add_(100);
  expect_matches_autograd(step_case, {{2, 1}}, 1e-4);
}

TEST(PlannedStep, LibtorchKernelsIgnoreInferenceModeAndAutocastOfCaller) {
  GraphBuilder builder;
  ops::ConvTranspose grouped_conv{{}, ops::Conv(4, 1)};
  grouped_conv.filter.group_count = 2;
  const int prelu = builder.add_node(ops::Prelu{}, {builder.add_conv(0, 4, 3)});
  builder.add_conv(builder.add_node(grouped_conv, {prelu}), 1, 3);
  const StepCase step_case = generate_step_case(builder.graph, 2, {16, 16});
  const StepOutcome expected = run_planned_step(step_case, {});
  const c10::InferenceMode inference_mode;
  const c10::impl::ForceDispatchKeyGuard autocast_guard(
      c10::impl::tls_local_dispatch_key_set().included_,
      c10::impl::tls_local_dispatch_key_set().excluded_ - c10::autocast_dispatch_keyset);
  const StepOutcome actual = run_planned_step(step_case, {});
  EXPECT_LT(compute_relative_error(actual.model.get_flat_gradients(),
                                   expected.model.get_flat_gradients()),
            1e-5);
}

TEST(PlannedStep, LossesMatchAutogradInChunksAndTiles) {
  const std::vector<engine::Loss> losses{
      {.charbonnier_weight = 1},
      {.ssim_weight = 1},
      {.mse_weight = 3, .charbonnier_weight = 0.5},
      {.mse_weight = 2, .l1_weight = 0.1, .charbonnier_weight = 0.5, .ssim_weight = 0.7}};
  for (uint64_t seed = 700; seed < 712; ++seed) {
    SCOPED_TRACE(seed);
    Random random{seed, 1};
    const graph::Graph graph =
        generate_random_graph(seed, {.has_relus = false,
                                     .input_channel_count = seed % 2 == 0 ? 1 : 3,
                                     .output_channel_count = 1 + static_cast<int>(seed % 3)});
    StepCase step_case =
        generate_step_case(graph, 3, {random.sample_int(9, 24), random.sample_int(9, 30)});
    step_case.loss = losses[seed % losses.size()];
    expect_matches_autograd(
        step_case, {{2, 1}, {1, 0}, {1, 0, false, random.sample_int(3, 8)}, {1, 0.5, true, 16}},
        1e-4);
  }
}

// A CPU computes the SSIM in blocks of at most 181 x 181 pixels.
TEST(PlannedStep, SsimOfSeveralBlocksMatchesAutograd) {
  GraphBuilder builder;
  builder.add_conv(builder.add_batch_norm(builder.add_conv(0, 2, 3)), 1, 3);
  StepCase step_case = generate_step_case(builder.graph, 2, {12, 400});
  step_case.loss = {.ssim_weight = 1};
  expect_matches_autograd(step_case, {{2, 1}, {1, 0, false, 200}}, 1e-4);
}

graph::Graph remove_activations(const graph::Graph& graph) {
  ops::LeakyRelu identity;
  identity.negative_slope = 1;
  graph::Graph linear_graph;
  for (graph::Node node : std::span(graph.get_nodes()).subspan(1)) {
    if (graph::get_fusion_role(node.op) == graph::FusionRole::kActivation) node.op = identity;
    linear_graph.add_node(node);
  }
  return linear_graph;
}

TEST(PlannedStep, TilesMatchAutogradOnAllPresetsWithoutActivations) {
  for (const std::string& name : config::list_preset_names()) {
    SCOPED_TRACE(name);
    expect_matches_autograd(generate_step_case(remove_activations(load_preset(name)), 2, {37, 52}),
                            {{1, 0.5, false, 27}}, 1e-4);
  }
}

// The first tile of the strided convolution depends only on leading zeros, and the last only on
// trailing zeros.
TEST(PlannedStep, TilesInsidePaddingMatchAutograd) {
  GraphBuilder builder;
  const int strided_conv = builder.add_node(ops::Conv(4, 2, 3, 1, 30), {builder.add_conv(0, 4, 3)});
  const int batch_norm = builder.add_batch_norm(strided_conv);
  builder.add_conv(builder.add_node(ops::Crop{}, {batch_norm, 0}), 1, 1);
  expect_matches_autograd(generate_step_case(builder.graph, 2, {24, 27}),
                          {{1, 0, false, 4}, {1, 1, true, 4}}, 1e-4);
}

TEST(PlannedStep, CheckpointsWithoutBatchNormAreBitIdentical) {
  if (!get_test_device().is_cpu()) GTEST_SKIP() << "on a GPU, this requires `deterministic`";
  GraphBuilder builder;
  int node = builder.add_conv(0, 8, 3);
  for (int block_index = 0; block_index < 20; ++block_index) {
    const int branch = builder.add_conv(builder.add_relu(builder.add_conv(node, 8, 3)), 8, 3);
    node = builder.add_node(ops::Add{}, {node, branch});
  }
  builder.add_conv(node, 1, 3);
  const StepCase step_case = generate_step_case(builder.graph, 2, {16, 16});
  const auto compute_arena_bytes = [&](double arena_fraction) {
    return create_runner_options(builder.graph, {2, {16, 16}, {}, {}}, {1, arena_fraction})
        .plan.training->arena_bytes;
  };
  EXPECT_LT(compute_arena_bytes(0), compute_arena_bytes(1) / 5);
  const StepOutcome expected = run_planned_step(step_case, {1, 1});
  for (const double arena_fraction : {0.0, 0.1, 0.4}) {
    const StepOutcome actual = run_planned_step(step_case, {1, arena_fraction});
    EXPECT_TRUE(actual.model.get_flat_gradients().equal(expected.model.get_flat_gradients()));
  }
}

TEST(PlannedStep, MatchesAutogradOnPresets) {
  for (const char* name : {"dilated", "dilated-classic", "unet"}) {
    SCOPED_TRACE(name);
    expect_matches_autograd(generate_step_case(load_preset(name), 4, {37, 41}),
                            {{2, 1}, {1, 0.5}, {3, 0}, {2, 0.5, true}, {1, 0.5, false, 21}}, 1e-2);
  }
}

// The two halves of the batch have different means, so per-chunk statistics would be incorrect.
TEST(PlannedStep, NormalizesOverFullBatchForAnyChunkSize) {
  GraphBuilder builder;
  const int first_block = builder.add_batch_norm(builder.add_conv(0, 8, 3));
  builder.add_conv(builder.add_batch_norm(builder.add_conv(first_block, 8, 5, 2)), 1, 3);
  const StepCase step_case = generate_step_case(builder.graph, 8, {16, 16});
  step_case.inputs.narrow(0, 4, 4).add_(3);
  expect_matches_autograd(step_case, {{8, 1}, {4, 1}, {3, 1}, {4, 0}, {3, 0}}, 1e-4);
}

TEST(PlannedStep, RecomputationIsBitIdentical) {
  if (!get_test_device().is_cpu()) GTEST_SKIP() << "on a GPU, this requires `deterministic`";
  std::vector<graph::Graph> graphs{load_preset("dilated-classic"), load_preset("unet")};
  for (uint64_t seed = 100; seed < 120; ++seed) graphs.push_back(generate_random_graph(seed));
  for (const graph::Graph& graph : graphs) {
    const StepCase step_case = generate_step_case(graph, 5, {24, 33});
    const StepOutcome expected = run_planned_step(step_case, {2, 1});
    for (const double arena_fraction : {0.0, 0.3, 0.7}) {
      const StepOutcome actual = run_planned_step(step_case, {2, arena_fraction});
      EXPECT_TRUE(actual.loss.equal(expected.loss));
      EXPECT_TRUE(actual.model.get_flat_gradients().equal(expected.model.get_flat_gradients()));
      for (const auto& [name, buffer] : expected.model.get_buffers()) {
        EXPECT_TRUE(actual.model.get_buffers().at(name).equal(buffer)) << name;
      }
    }
  }
}

// Slow, and requires 12 GiB of free memory. Enable it with --gtest_also_run_disabled_tests.
TEST(PlannedStep, DISABLED_MatchesAutogradAtFullSize) {
  for (const auto& [slice_count, side] : {std::pair{64, 96}, std::pair{8, 362}}) {
    const StepCase step_case =
        generate_step_case(load_preset("dilated-classic"), slice_count, {side, side});
    const auto expected = engine::run_reference_step(
        generate_model(step_case.graph, 7), step_case.inputs.to(get_test_device()),
        engine::create_loss_function(step_case.loss, step_case.targets.to(get_test_device())));
    for (const double arena_fraction : {1.0, 0.4, 0.0}) {
      const auto [model, loss] = run_planned_step(step_case, {side == 96 ? 3 : 1, arena_fraction});
      expect_step_matches(model, loss, expected, 1e-2);
      double max_error = 0;
      for (const auto& [name, gradient] : model.unflatten(model.get_flat_gradients())) {
        if (compute_norm(gradient) == 0) continue;  // a bias before BatchNorm
        max_error =
            std::max(max_error, compute_relative_error(gradient, expected.gradients.at(name)));
      }
      std::cout << slice_count << " x " << side << ", arena_fraction " << arena_fraction
                << ": maximum gradient error " << max_error << "\n";
    }
  }
}

}  // namespace
}  // namespace denoise::testing
