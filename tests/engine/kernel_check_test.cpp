#include "engine/kernel_check.h"

#include "engine/fixtures.h"

namespace denoise::testing {
namespace {

using graph::DType;

void expect_kernels_match_libtorch(const graph::Graph& graph, Extent extent,
                                   const std::vector<DType>& dtypes = {
                                       DType::kFloat32, DType::kBFloat16, DType::kFloat16}) {
  planner::Target target = get_test_target();
  const auto backend = engine::create_backend(target, get_test_device());
  for (const DType dtype : dtypes) {
    if (dtype != DType::kFloat32 && !target.is_gpu) continue;
    target.dtype = dtype;
    EXPECT_EQ(
        engine::find_kernel_mismatch({graph, target, true}, extent, *backend, get_test_device()),
        std::nullopt)
        << "dtype " << static_cast<int>(dtype);
  }
}

TEST(Kernels, MatchLibtorchOnPresets) {
  for (const char* name : {"dilated", "dilated-classic", "unet"}) {
    SCOPED_TRACE(name);
    expect_kernels_match_libtorch(load_preset(name), {35, 70});
  }
}

TEST(Kernels, MatchLibtorchOnRandomGraphs) {
  for (uint64_t seed = 200; seed < 220; ++seed) {
    SCOPED_TRACE(seed);
    expect_kernels_match_libtorch(generate_random_graph(seed, {.is_wide = seed % 2 == 0}),
                                  {35, 70});
  }
}

TEST(Kernels, MatchLibtorchOnRandomLayers) {
  for (uint64_t seed = 200; seed < 240; ++seed) {
    const graph::Graph graph = generate_random_layers(seed, {.is_tileable = false});
    SCOPED_TRACE(config::format_layers(graph));
    expect_kernels_match_libtorch(graph, {19, 37});
  }
}

// oneDNN's weight gradient is wrong for this layer if its input has channels-last strides.
TEST(Kernels, MatchLibtorchOnTransposedConvolutionOfOneChannel) {
  GraphBuilder builder;
  builder.add_node(ops::ConvTranspose{{}, ops::Conv(6, 1, 3), 2},
                   {builder.add_node(ops::MaxPool{{{}, 3, 3}}, {0})});
  expect_kernels_match_libtorch(builder.graph, {18, 36});
}

TEST(Kernels, MatchLibtorchOnWideLayersForAnyThreadCount) {
  if (!get_test_device().is_cpu()) GTEST_SKIP() << "these layers have native kernels only on a CPU";
  const graph::Graph graph = config::parse_layers(R"(
    - {type: conv, name: features, channels: 37, kernel: 1}
    - {type: relu, name: skip}
    - {type: conv, channels: 263, kernel: 1}
    - {type: batch_norm, name: wide}
    - {type: concat, name: merged, from: [skip, wide]}
    - {type: group_norm, name: grouped, num_groups: 50}
    - {type: pad, name: padded, from: merged, padding: [20, -20, -3, 3], mode: reflect}
    - {type: concat, from: [grouped, padded]}
    - {type: max_pool, kernel: 2}
    - {type: batch_norm}
    - {type: conv_transpose, channels: 70, kernel: 3, stride: 2}
    - {type: batch_norm}
    - {type: relu}
    - {type: instance_norm, affine: true}
    - {type: batch_norm}
    - {type: conv_transpose, channels: 1, kernel: 3, padding: 1})",
                                                  "test");
  for (const int thread_count : {1, 3, 16}) {
    planner::Target target = get_test_target();
    target.thread_count = thread_count;
    const auto backend = engine::create_backend(target, at::kCPU);
    EXPECT_EQ(engine::find_kernel_mismatch({graph, target, true}, {17, 41}, *backend, at::kCPU),
              std::nullopt)
        << "thread_count " << thread_count;
  }
}

TEST(Kernels, MatchLibtorchWithSeveralTilesPerBlock) {
  if (get_test_device().is_cpu()) GTEST_SKIP() << "thread blocks exist only on a GPU";
  expect_kernels_match_libtorch(load_preset("dilated"), {290, 270}, {DType::kBFloat16});
}

}  // namespace
}  // namespace denoise::testing
