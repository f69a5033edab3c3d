#include "engine/fixtures.h"

namespace denoise::testing {
namespace {

void expect_tiled_output_matches(const graph::Graph& graph) {
  const Extent extent{71, 67};
  const at::Tensor images = generate_images(2, extent, 3, graph.get_input_channel_count());
  engine::Model model = generate_model(graph, 5);
  const at::Tensor expected = engine::run_reference_inference(model, images);
  const auto compute_error = [&](const planner::Target& target, Bytes available_bytes) {
    planner::MemoryPlan plan;
    plan.inference = planner::plan_inference({graph, target, false}, extent, available_bytes);
    EXPECT_EQ(plan.inference->tiles.size(), available_bytes == 0 ? 9 : 1);
    const auto runner = engine::create_planned_runner(model, {{}, target, {}, plan});
    return compute_relative_error(runner->run_inference(images), expected);
  };
  EXPECT_LT(compute_error(get_test_target(), kGiB), 1e-4);
  EXPECT_LT(compute_error(get_test_target(), 0), 1e-4);
  EXPECT_LT(compute_error(get_test_target(true), 0), 1e-4);
  if (get_test_device().is_cpu()) return;
  planner::Target bf16_target = get_test_target();
  bf16_target.dtype = graph::DType::kBFloat16;
  EXPECT_LT(compute_error(bf16_target, 0), 3e-2);
}

TEST(Inference, TiledOutputMatchesReferenceOnPresets) {
  for (const char* name : {"dilated", "dilated-classic", "unet"}) {
    SCOPED_TRACE(name);
    expect_tiled_output_matches(load_preset(name));
  }
}

TEST(Inference, TiledOutputMatchesReferenceOnRandomGraphs) {
  for (uint64_t seed = 300; seed < 315; ++seed) {
    SCOPED_TRACE(seed);
    expect_tiled_output_matches(generate_random_graph(seed, {.is_wide = seed % 3 == 0}));
  }
}

TEST(Inference, TiledOutputMatchesReferenceOnRandomLayers) {
  for (uint64_t seed = 100; seed < 115; ++seed) {
    SCOPED_TRACE(seed);
    expect_tiled_output_matches(generate_random_layers(seed));
  }
}

TEST(Inference, SupportsSeveralChannelsAndLibtorchOps) {
  for (uint64_t seed = 320; seed < 326; ++seed) {
    SCOPED_TRACE(seed);
    expect_tiled_output_matches(generate_random_graph(
        seed, {.has_tanh = true, .input_channel_count = 3, .output_channel_count = 2}));
  }
}

}  // namespace
}  // namespace denoise::testing
