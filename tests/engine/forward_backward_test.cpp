#include <ATen/ops/mse_loss.h>

#include "engine/engine.h"
#include "engine/fixtures.h"
#include "kernels/cuda/device.h"

namespace denoise::testing {
namespace {

at::Tensor compute_mse_gradient(const at::Tensor& output, const at::Tensor& targets) {
  return output.sub(targets.to(output.device())).mul(2.0 / static_cast<double>(output.numel()));
}

TEST(ForwardBackward, MatchesAutogradOnRandomGraphsChannelsAndBudgets) {
  for (uint64_t seed = 400; seed < 430; ++seed) {
    SCOPED_TRACE(seed);
    Random random{seed, 1};
    const RandomGraphOptions graph_options{.has_relus = false,
                                           .has_tanh = seed % 2 == 0,
                                           .input_channel_count = random.sample_int(1, 3),
                                           .output_channel_count = random.sample_int(1, 3)};
    const int slice_count = random.sample_int(1, 5);
    const Extent extent{random.sample_int(9, 30), random.sample_int(9, 40)};
    const at::Tensor inputs =
        generate_images(slice_count, extent, 1, graph_options.input_channel_count);
    const at::Tensor targets =
        generate_images(slice_count, extent, 2, graph_options.output_channel_count);
    engine::Model model = generate_model(generate_random_graph(seed, graph_options), 7);
    if (seed % 5 == 0) model.freeze_batch_norm();
    const auto expected = run_fp64_step(model, inputs, targets);

    const auto runner = engine::create_planned_runner(
        model,
        create_runner_options(model.get_graph(), {slice_count, extent, {}, {}, true},
                              {random.sample_int(1, slice_count), random.sample_uniform(),
                               seed % 7 == 0, seed % 3 == 0 ? random.sample_int(5, 20) : 0}));
    const auto [output, context] = runner->forward(inputs, {.input_requires_grad = true});
    const at::Tensor grad_input = runner->backward(context, compute_mse_gradient(output, targets));
    EXPECT_LT(compute_relative_error(output, expected.output), 1e-4);
    EXPECT_LT(compute_relative_error(grad_input, expected.input_gradient), 1e-4);
    expect_step_matches(model, at::mse_loss(output.cpu(), targets), expected, 1e-4);
    // A second call recomputes the activations.
    EXPECT_LT(compute_relative_error(
                  runner->backward(context, compute_mse_gradient(output, targets)), grad_input),
              1e-5);
    expect_gradients_match(model, expected, 1e-4);
  }
}

TEST(ForwardBackward, SupportsSeveralOutstandingContexts) {
  using engine::ExecutionMode;
  for (const ExecutionMode mode : {ExecutionMode::kPlanned, ExecutionMode::kAutograd}) {
    GraphBuilder builder;
    builder.add_conv(builder.add_batch_norm(builder.add_conv(0, 8, 3)), 1, 3);
    engine::Model model = generate_model(builder.graph, 1);
    engine::EngineOptions options = get_test_options();
    options.execution_mode = mode;
    engine::Engine engine(model, options, {3, {12, 12}, {}, {}}, get_test_communicator());

    const std::vector<at::Tensor> batches{generate_images(3, {12, 12}, 1),
                                          generate_images(2, {12, 12}, 2).add(3)};
    const std::vector<engine::ForwardResult> results{
        engine.forward(batches[0].to(get_test_device())),
        engine.forward(batches[1].to(get_test_device()), {.input_requires_grad = true})};
    for (size_t index = 0; index < batches.size(); ++index) {
      const auto& [output, context] = results[index];
      const auto expected = run_fp64_step(model, batches[index], batches[index]);
      const at::Tensor grad_input =
          engine.backward(context, compute_mse_gradient(output, batches[index]));
      expect_gradients_match(model, expected, 1e-4);
      ASSERT_EQ(grad_input.defined(), context.options.input_requires_grad);
      if (!grad_input.defined()) continue;
      EXPECT_LT(compute_relative_error(grad_input, expected.input_gradient), 1e-4);
    }
    EXPECT_EQ(model.get_buffers().at("layer2.num_batches_tracked").item<int64_t>(), 2);
  }
}

TEST(ForwardBackward, RecomputesOnlyForContextsWhoseArenaWasReused) {
  GraphBuilder builder;
  builder.add_conv(builder.add_conv(builder.add_conv(0, 8, 3), 8, 3), 1, 3);
  engine::Model model = generate_model(builder.graph, 1);
  int action_count = 0;
  engine::EngineOptions options = get_test_options();
  options.check_interrupt = [&action_count] { ++action_count; };
  engine::Engine engine(model, options, {2, {12, 12}, {}, {}}, get_test_communicator());
  const auto count_backward_actions = [&](const engine::ForwardResult& result) {
    const at::Tensor inputs = result.context.input.cpu();
    action_count = 0;
    engine.backward(result.context, compute_mse_gradient(result.output, inputs));
    expect_gradients_match(model, run_fp64_step(model, inputs, inputs), 1e-4);
    return action_count;
  };
  constexpr int kForwardActionCount = 3;
  constexpr int kBackwardActionCount = 4;  // including the loss
  for (const Bytes spare_bytes : {Bytes{0}, kMiB}) {
    const auto first = engine.forward(generate_images(2, {12, 12}, 1));
    const Bytes resident_bytes = engine.get_resident_bytes();
    const auto second =
        engine.forward(generate_images(2, {12, 12}, 2), {.spare_bytes = spare_bytes});
    EXPECT_EQ(engine.get_resident_bytes() > resident_bytes, spare_bytes > 0);
    EXPECT_EQ(count_backward_actions(second), kBackwardActionCount);
    EXPECT_EQ(count_backward_actions(first),
              kBackwardActionCount + (spare_bytes > 0 ? 0 : kForwardActionCount));
  }
  const auto result = engine.forward(generate_images(2, {12, 12}, 3));
  engine.release_memory();
  EXPECT_EQ(engine.get_resident_bytes(), 0);
  EXPECT_EQ(count_backward_actions(result), kBackwardActionCount + kForwardActionCount);
}

TEST(ForwardBackward, MatchesAutogradOnStandaloneLibtorchBackend) {
  GraphBuilder builder;
  builder.add_conv(builder.add_batch_norm(builder.add_conv(0, 8, 3)), 1, 3);
  engine::Model model = generate_model(builder.graph, 1);
  const at::Tensor inputs = generate_images(3, {12, 12}, 1);
  const auto expected = run_fp64_step(model, inputs, inputs);
  auto options =
      create_runner_options(model.get_graph(), {3, {12, 12}, {}, {}, true}, {2, 1, true});
  // Without a GPU, this selects the standalone back end, which then runs on the model's device.
  options.target.is_gpu = true;
  if (!kernels::cuda::get_device_error(0)) GTEST_SKIP() << "the GPU has native kernels";
  const auto runner = engine::create_planned_runner(model, options);
  const auto [output, context] = runner->forward(inputs, {.input_requires_grad = true});
  const at::Tensor grad_input = runner->backward(context, compute_mse_gradient(output, inputs));
  EXPECT_LT(compute_relative_error(grad_input, expected.input_gradient), 1e-4);
  expect_step_matches(model, at::mse_loss(output, inputs), expected, 1e-4);
}

}  // namespace
}  // namespace denoise::testing
