#include "engine/engine.h"

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <fstream>

#include "core/error.h"
#include "engine/fixtures.h"
#include "kernels/cuda/device.h"

namespace denoise::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Engine, MatchesAutogradWithInterleavedInferenceAndPartialBatches) {
  engine::Model model = generate_model(load_preset("dilated"), 1);
  engine::Engine engine(model, get_test_options(), {3, {24, 24}, {40, 50}, {}},
                        get_test_communicator());
  for (const int slice_count : {3, 3, 2, 3, 2, 2}) {
    const at::Tensor inputs = generate_images(slice_count, {24, 24}, slice_count);
    const at::Tensor targets = generate_images(slice_count, {24, 24}, 9);
    const auto expected = run_fp64_step(model, inputs, targets);
    expect_step_matches(model, engine.train_step(inputs, targets).loss, expected, 1e-2);
    model.get_flat_parameters().sub_(model.get_flat_gradients().sign(), 1e-3);

    const at::Tensor image = generate_images(1, {20 + slice_count, 50}, 4);
    EXPECT_LT(compute_relative_error(engine.run_inference(image),
                                     engine::run_reference_inference(model, image)),
              1e-4);
  }
}

TEST(Engine, HalfPrecisionGradientsApproximateFp32AfterInference) {
  if (get_test_device().is_cpu()) GTEST_SKIP() << "a CPU computes in fp32";
  using engine::Precision;
  const at::Tensor inputs = generate_images(6, {96, 96}, 1);
  const at::Tensor targets = inputs.mul(0.9);
  at::Tensor fp32_gradients;
  for (const auto& [precision, tolerance] :
       {std::pair{Precision::kFp32, 1e-9}, {Precision::kBf16, 5e-2}, {Precision::kFp16, 1e-2}}) {
    engine::Model model = generate_model(load_preset("dilated"), 1);
    engine::Engine engine(model, {.precision = precision}, {6, {96, 96}, {96, 96}, {}},
                          get_test_communicator());
    engine.run_inference(inputs);
    for (int attempt = 0; attempt < 10; ++attempt) {
      const at::Tensor overflow = engine.train_step(inputs, targets).overflow;
      if (!overflow.defined() || overflow.item<float>() == 0) break;
    }
    if (!fp32_gradients.defined()) fp32_gradients = model.get_flat_gradients().cpu();
    EXPECT_LT(compute_relative_error(model.get_flat_gradients(), fp32_gradients), tolerance);
  }
}

TEST(Engine, StreamedBatchMatchesResidentBatch) {
  const graph::Graph graph = generate_random_graph(3);
  planner::Workload workload{7, {100, 100}, {}, {}};
  const at::Tensor inputs = generate_images(7, workload.training_extent, 1);
  const at::Tensor targets = generate_images(7, workload.training_extent, 2);
  engine::Model expected = generate_model(graph, 1);
  engine::Engine(expected, get_test_options(), workload, get_test_communicator())
      .train_step(inputs, targets);

  workload.is_batch_streamed = true;
  engine::Model model = generate_model(graph, 1);
  engine::Engine engine(model, get_test_options(), workload, get_test_communicator());
  const auto read_slices = [&](int first_index, int slice_count) {
    EXPECT_LE(slice_count, planner::get_max_chunk_size(get_test_target(), workload));
    return std::pair(inputs.narrow(0, first_index, slice_count).clone(),
                     targets.narrow(0, first_index, slice_count).clone());
  };
  engine.train_step({7, read_slices});
  EXPECT_LE(compute_relative_error(model.get_flat_gradients(), expected.get_flat_gradients()),
            get_test_device().is_cpu() ? 0 : 1e-4);
  EXPECT_THROW(engine.train_step({8, read_slices}), Error);
}

TEST(Engine, RejectsInsufficientBudget) {
  engine::EngineOptions options = get_test_options();
  options.memory_budget = 64 * kMiB;
  engine::Model model(load_preset("dilated"), 1, get_test_device());
  EXPECT_THAT(
      [&] { engine::Engine(model, options, {64, {362, 362}, {}, {}}, get_test_communicator()); },
      ThrowsMessage<MemoryError>(HasSubstr("memory.budget=")));
}

TEST(Engine, RejectsUnplannedShape) {
  engine::Model model(generate_random_graph(1), 1, get_test_device());
  engine::Engine engine(model, get_test_options(), {8, {64, 64}, {}, {}}, get_test_communicator());
  const at::Tensor images = generate_images(8, {64, 48}, 1);
  EXPECT_THAT([&] { engine.train_step(images, images); },
              ThrowsMessage<Error>(
                  HasSubstr("shape [8, 1, 64, 48] and dtype Float, expected [8, 1, 64, 64]")));
  EXPECT_THROW(engine.run_inference(generate_images(1, {64, 64}, 1, 3)), Error);
}

/// Limits the device's free memory to `available_bytes` until the result is destroyed.
std::shared_ptr<void> limit_free_memory(Bytes available_bytes) {
  const c10::Device device = get_test_device();
  if (device.is_cuda()) {
    return engine::create_backend(get_test_target(), device)
        ->allocate(kernels::cuda::query_device(device.index()).free_bytes - available_bytes);
  }
  rlimit original_limit{};
  getrlimit(RLIMIT_AS, &original_limit);
  Bytes page_count = 0;
  std::ifstream("/proc/self/statm") >> page_count;
  const rlimit reduced_limit{static_cast<rlim_t>(page_count * getpagesize() + available_bytes),
                             original_limit.rlim_max};
  setrlimit(RLIMIT_AS, &reduced_limit);
  return {nullptr, [original_limit](void*) { setrlimit(RLIMIT_AS, &original_limit); }};
}

TEST(Engine, ReplansAfterAllocationFailureAndAppliesStepOnce) {
  GraphBuilder builder;
  const int first_block = builder.add_relu(builder.add_batch_norm(builder.add_conv(0, 64, 3)));
  builder.add_conv(builder.add_relu(builder.add_batch_norm(builder.add_conv(first_block, 64, 1))),
                   1, 3);
  const planner::Workload workload{48, {128, 128}, {}, {}};  // 576 MiB without recomputation
  const at::Tensor inputs = generate_images(48, workload.training_extent, 1);
  const at::Tensor targets = generate_images(48, workload.training_extent, 2);
  engine::Model expected = generate_model(builder.graph, 1);
  engine::Engine(expected, get_test_options(), workload, get_test_communicator())
      .train_step(inputs, targets);

  engine::Model model = generate_model(builder.graph, 1);
  engine::Engine engine(model, get_test_options(), workload, get_test_communicator());
  {
    const auto memory_limit = limit_free_memory(400 * kMiB);
    engine.train_step(inputs, targets);
  }
  EXPECT_LT(compute_relative_error(model.get_flat_gradients(), expected.get_flat_gradients()),
            1e-4);
  for (const auto& [name, buffer] : model.get_buffers()) {
    EXPECT_LT(compute_relative_error(buffer, expected.get_buffers().at(name)), 1e-6) << name;
  }
}

TEST(Engine, CancelledStepLeavesBuffersUnchanged) {
  GraphBuilder builder;
  builder.add_conv(builder.add_batch_norm(builder.add_conv(0, 4, 3)), 1, 3);
  engine::Model model = generate_model(builder.graph, 1);
  std::stop_source stop_source;
  engine::Engine engine(model, get_test_options(), {1, {8, 8}, {}, {}}, get_test_communicator(),
                        stop_source.get_token());
  const at::Tensor images = generate_images(1, {8, 8}, 1);
  engine.train_step(images, images);
  stop_source.request_stop();
  EXPECT_THROW(engine.train_step(images, images), Cancelled);
  EXPECT_EQ(model.get_buffers().at("layer2.num_batches_tracked").item<int64_t>(), 1);
}

}  // namespace
}  // namespace denoise::testing
