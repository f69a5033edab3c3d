#include <gmock/gmock.h>

#include <thread>

#include "core/error.h"
#include "kernels/cpu/factory.h"
#include "kernels/cpu/instruction_set.h"
#include "kernels/random_kernels.h"
#include "platform/parallel.h"

namespace denoise::kernels::testing {
namespace {

constexpr double kRelativeTolerance = 2e-5;

/// Checks the relative L2 error of each array in `actual`. For sums, whose terms may cancel, the
/// error is relative to the sums of the absolute terms.
void expect_arrays_near(const NamedArrays& actual, const NamedArrays& expected) {
  for (const auto& [name, actual_values] : actual) {
    const std::vector<double>& expected_values = expected.at(name);
    const std::vector<double>& magnitudes =
        expected.contains(name + " magnitude") ? expected.at(name + " magnitude") : expected_values;
    ASSERT_EQ(actual_values.size(), expected_values.size()) << name;
    double squared_error = 0;
    double squared_norm = 0;
    for (size_t i = 0; i < actual_values.size(); ++i) {
      const double error = actual_values[i] - expected_values[i];
      squared_error += error * error;
      squared_norm += magnitudes[i] * magnitudes[i];
    }
    EXPECT_LE(std::sqrt(squared_error), kRelativeTolerance * std::sqrt(squared_norm)) << name;
  }
}

class CpuKernelTest : public ::testing::Test {
 protected:
  void TearDown() override { cpu::set_instruction_set(initial_instruction_set_); }

  template <typename Check>
  static void for_each_instruction_set(const Check& run_check) {
    for (const std::string& name : cpu::list_instruction_sets()) {
      SCOPED_TRACE(name);
      cpu::set_instruction_set(name);
      run_check();
    }
  }

  static void expect_matches_reference(const KernelTestHarness& harness, int thread_count) {
    const NamedArrays expected = harness.run_reference();
    for_each_instruction_set(
        [&] { expect_arrays_near(harness.run_kernel(thread_count), expected); });
  }

 private:
  std::string initial_instruction_set_ = cpu::get_instruction_set();
};

TEST_F(CpuKernelTest, MatchesReferenceOnRandomShapes) {
  for_each_random_kernel(1, 30, expect_matches_reference);
}

// Conv is initialized as {channel_count, kernel_size, stride, dilation, padding}.
TEST_F(CpuKernelTest, MatchesReferenceOnWideLayersWith2And64Threads) {
  Random random{2};
  for (const int thread_count : {2, 64}) {
    expect_matches_reference(create_conv_harness({128}, {128, 5, 1, 2, 4}, 1, {15, 18}, random),
                             thread_count);
    expect_matches_reference(create_conv_harness({128, 4}, {128, 3, 1, 1, 1}, 1, {13, 19}, random),
                             thread_count);
    expect_matches_reference(create_conv_harness({4, 200}, {170, 3, 2, 1, 1}, 1, {11, 12}, random),
                             thread_count);
    expect_matches_reference(create_conv_harness({64, 32}, {1, 5, 1, 1, 2}, 1, {70, 9}, random),
                             thread_count);
  }
  expect_matches_reference(create_conv_harness({520}, {512, 3, 1, 1, 1}, 1, {4, 5}, random), 64);
}

TEST_F(CpuKernelTest, MatchesReferenceOnLayersThatTransformFiltersOnDemand) {
  Random random{10};
  // Two rounds of tiles, and inputs that start in the middle of a vector and of a channel block.
  expect_matches_reference(create_conv_harness({3, 62}, {400, 3, 1, 5, 5}, 4, {5, 7}, random), 2);
  // More threads than panels, so the tiles are split into shards, of which some are empty.
  for (const int thread_count : {3, 64}) {
    expect_matches_reference(create_conv_harness({170, 1}, {161, 5, 1, 1, 2}, 1, {5, 7}, random),
                             thread_count);
  }
}

// The worst case for Winograd: few taps overlap the image, but all contribute rounding error.
TEST_F(CpuKernelTest, MatchesReferenceOnImagesSmallerThanOneTile) {
  Random random{8};
  for (const int channel_count : {64, 160}) {
    for (const int height : {1, 2, 3}) {
      expect_matches_reference(
          create_conv_harness({channel_count}, {channel_count, 5, 1, 2, 4}, 1, {height, 3}, random),
          2);
    }
  }
}

TEST_F(CpuKernelTest, MatchesReferenceOnLargeImages) {
  Random random{3};
  const Extent extent{370, 410};  // several backward rounds, and several single-channel patches
  expect_matches_reference(create_conv_harness({2}, {2, 5, 1, 3, 6}, 1, extent, random), 1);
  expect_matches_reference(create_conv_harness({1}, {2, 3, 1, 1, 1}, 1, extent, random), 2);
  expect_matches_reference(create_conv_harness({2}, {1, 3, 1, 2, 2}, 1, extent, random), 2);
  expect_matches_reference(
      {create_spec(graph::ops::Upsample{}, {2}, 2), 1, {3, 700}, {6, 1400}, random}, 2);
}

TEST_F(CpuKernelTest, SupportsStrideAndDilationLargerThanImage) {
  Random random{4};
  expect_matches_reference(create_conv_harness({8}, {8, 3, 1, 40, 40}, 2, {9, 11}, random), 3);
  expect_matches_reference(create_conv_harness({8}, {8, 2, 20, 1, 0}, 2, {9, 31}, random), 3);
  expect_matches_reference(create_conv_harness({8}, {8, 5, 1, 1, 2}, 1, {1, 1}, random), 3);
}

TEST_F(CpuKernelTest, IsBitwiseReproducibleForAnyRequestedResults) {
  for_each_random_kernel(5, 4, [](const KernelTestHarness& harness, int thread_count) {
    for_each_instruction_set([&] {
      const NamedArrays expected = harness.run_kernel(thread_count);
      for (const RequestedResults requested :
           {RequestedResults{}, RequestedResults{.needs_sums = false},
            RequestedResults{.needs_grad_inputs = false},
            RequestedResults{.needs_weight_gradient = false}}) {
        for (const auto& [name, values] : harness.run_kernel(thread_count, requested)) {
          EXPECT_TRUE(values == expected.at(name)) << name;
        }
      }
    });
  });
}

void run_workers_concurrently(int worker_count, const std::function<void(int)>& task) {
  std::vector<std::jthread> threads;
  for (int worker_index = worker_count - 1; worker_index >= 0; --worker_index) {
    threads.emplace_back(task, worker_index);
  }
}

TEST_F(CpuKernelTest, ConcurrentAndSequentialExecutionAreBitIdentical) {
  const auto expect_identical_results = [](const KernelTestHarness& harness, int thread_count) {
    const NamedArrays sequential_results = harness.run_kernel(thread_count);
    platform::set_parallel_executor(run_workers_concurrently, thread_count);
    EXPECT_TRUE(harness.run_kernel(thread_count) == sequential_results);
    platform::set_parallel_executor(nullptr, 1);
  };
  for_each_random_kernel(9, 4, expect_identical_results);
  Random random{11};  // a wide layer with several rounds of tiles
  expect_identical_results(create_conv_harness({170}, {161, 3, 1, 6, 6}, 6, {6, 6}, random), 2);
}

TEST_F(CpuKernelTest, AccumulatesGradientsAcrossCallsAndResetsThemEachStep) {
  for_each_random_kernel(6, 3, [](const KernelTestHarness& harness, int thread_count) {
    const auto kernel = cpu::create_kernel(harness.spec, thread_count);
    GuardedBuffer buffer(cpu::compute_footprint(harness.spec, harness.geometry, thread_count));
    const std::vector<GradInput> null_grad_inputs(harness.spec.inputs.size());
    NamedArrays results;
    for (int step_index = 0; step_index < 2; ++step_index) {
      kernel->load_weights(harness.get_weight(), harness.get_bias(), buffer.prepare_memory());
      for (const bool compute_weight_gradient : {true, false, true}) {
        kernel->backward(harness.geometry, harness.get_inputs(), harness.get_grad_output(),
                         null_grad_inputs, compute_weight_gradient, buffer.prepare_memory());
      }
      harness.store_parameter_gradients(*kernel, buffer, results);
    }
    for (auto& [name, values] : results) {
      for (double& value : values) value /= 2;
    }
    expect_arrays_near(results, harness.run_reference());
  });
}

/// Returns the origin and the length, on one axis, of an input region that contains all pixels that
/// the output region depends on.
std::pair<int, int> find_input_region(const KernelSpec& spec, int output_origin, int output_length,
                                      int full_input_length, int full_output_length) {
  int first_index = output_origin;
  int last_index = output_origin + output_length - 1;
  if (spec.is_convolution()) {
    const graph::ops::Conv conv = spec.get_conv();
    first_index = first_index * conv.stride - conv.padding;
    last_index = last_index * conv.stride - conv.padding + conv.get_span() - 1;
  } else if (full_output_length > 1) {
    first_index = first_index * (full_input_length - 1) / (full_output_length - 1);
    last_index =
        (last_index * (full_input_length - 1) + full_output_length - 2) / (full_output_length - 1);
  }
  // An odd `output_origin` adds one unneeded pixel, which the kernel must skip.
  first_index = std::clamp(first_index - output_origin % 2, 0, full_input_length - 1);
  return {first_index,
          std::clamp(last_index, first_index, full_input_length - 1) - first_index + 1};
}

TEST_F(CpuKernelTest, TiledInferenceMatchesFullImageReference) {
  for_each_random_kernel(7, 6, [](const KernelTestHarness& harness, int thread_count) {
    KernelSpec spec = harness.spec;
    spec.is_training = false;
    Geometry tile = harness.geometry;
    const Extent full_extent = tile.full_output;
    tile.output_origin = {full_extent.height / 3, full_extent.width / 4};
    tile.output = {(full_extent.height + 1) / 2, (full_extent.width + 1) / 2};
    std::tie(tile.input_origin.y, tile.input.height) = find_input_region(
        spec, tile.output_origin.y, tile.output.height, tile.full_input.height, full_extent.height);
    std::tie(tile.input_origin.x, tile.input.width) = find_input_region(
        spec, tile.output_origin.x, tile.output.width, tile.full_input.width, full_extent.width);
    std::vector<KernelInput> inputs = harness.get_inputs();
    for (KernelInput& input : inputs) {
      input.crop_offset.y += tile.input_origin.y;
      input.crop_offset.x += tile.input_origin.x;
    }

    ReferenceTensor full_output(tile.slice_count, full_extent, spec.output.channel_count);
    full_output.values = harness.run_reference().at("y");
    ReferenceTensor expected(tile.slice_count, tile.output, full_output.channel_count);
    expected.for_each_pixel([&](int slice_index, int y, int x) {
      std::copy_n(
          full_output.get_pixel(slice_index, y + tile.output_origin.y, x + tile.output_origin.x),
          full_output.channel_count, expected.get_pixel(slice_index, y, x));
    });

    const auto kernel = cpu::create_kernel(spec, thread_count);
    GuardedBuffer buffer(cpu::compute_footprint(spec, tile, thread_count));
    std::vector<float> actual(expected.values.size(), NAN);
    kernel->load_weights(harness.get_weight(), harness.get_bias(), buffer.prepare_memory());
    kernel->forward(tile, inputs, actual.data(), nullptr, buffer.prepare_memory());
    expect_arrays_near({{"y", {actual.begin(), actual.end()}}}, {{"y", expected.values}});
    EXPECT_TRUE(buffer.are_guards_intact());
  });
}

TEST_F(CpuKernelTest, WorkspaceIsBoundedWith64Threads) {
  const KernelSpec spec = create_spec(graph::ops::Conv(128, 5, 1, 4, 8), {128}, 128);
  const Extent extent{362, 362};
  const Geometry geometry{1, extent, extent, {}, {}, extent, extent};
  EXPECT_LT(cpu::compute_footprint(spec, geometry, 64).workspace_bytes, 192 * kMiB);
}

TEST_F(CpuKernelTest, RejectsOperationWithoutNativeKernel) {
  EXPECT_THAT([] { cpu::create_kernel(create_spec(graph::ops::Tanh{}, {4}, 4), 1); },
              ::testing::ThrowsMessage<Error>(::testing::HasSubstr("`tanh`")));
}

TEST_F(CpuKernelTest, RejectsUnknownInstructionSetAndListsSupportedSets) {
  EXPECT_THAT([] { cpu::set_instruction_set("mmx"); },
              ::testing::ThrowsMessage<InputError>(
                  ::testing::HasSubstr(cpu::list_instruction_sets().front())));
}

}  // namespace
}  // namespace denoise::kernels::testing
