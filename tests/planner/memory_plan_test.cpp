#include "planner/memory_plan.h"

#include <gmock/gmock.h>

#include <map>
#include <regex>

#include "core/error.h"
#include "support/random_graph.h"

namespace denoise::planner {
namespace {

using testing::generate_random_graph;
using testing::GraphBuilder;

/// Fails if live tensors overlap, or if an action reads a tensor that is not live.
class ValidatingExecutor final : public Executor {
 public:
  ValidatingExecutor(const LoweredGraph& lowered_graph, const ExecutionSchedule& schedule)
      : lowered_graph_(lowered_graph), schedule_(schedule) {}

  void execute_action(const Action& action, int chunk_index,
                      std::span<const Bytes> tensor_offsets) override {
    const int slice_count =
        std::min(schedule_.chunk_size, schedule_.slice_count - chunk_index * schedule_.chunk_size);
    for (const int tensor_id : action.allocated_tensor_ids) {
      EXPECT_NE(get_op_index(tensor_id), 0);
      const Bytes begin_offset = tensor_offsets[tensor_id];
      const Bytes end_offset =
          begin_offset + schedule_.slice_bytes[get_op_index(tensor_id)] * slice_count;
      for (const auto& [key, range] : live_ranges) {
        EXPECT_TRUE(end_offset <= range.begin_offset || begin_offset >= range.end_offset);
      }
      live_ranges[{chunk_index, tensor_id}] = {begin_offset, end_offset};
    }
    if (action.kind != Action::Kind::kLoss) check_inputs(action, chunk_index);
    if (action.kind == Action::Kind::kBackward && action.accumulates) ++accumulating_backward_count;
    for (const int tensor_id : action.released_tensor_ids) {
      EXPECT_EQ(live_ranges.erase({chunk_index, tensor_id}), 1);
    }
  }

  struct ByteRange {
    Bytes begin_offset = 0;
    Bytes end_offset = 0;
  };

  std::map<std::pair<int, int>, ByteRange> live_ranges;  // by chunk index and tensor ID
  int accumulating_backward_count = 0;
  std::map<int, std::vector<GradientMode>> input_gradient_modes;  // by chunk index; without kSkip

 private:
  void check_inputs(const Action& action, int chunk_index) {
    const auto& inputs = lowered_graph_.fused_ops[action.op_index].inputs;
    for (size_t input_index = 0; input_index < inputs.size(); ++input_index) {
      const int producer_index = inputs[input_index].producer_index;
      if (producer_index != 0) {
        EXPECT_TRUE(live_ranges.contains({chunk_index, get_output_id(producer_index)}));
      } else if (action.kind == Action::Kind::kBackward &&
                 action.gradient_modes[input_index] != GradientMode::kSkip) {
        input_gradient_modes[chunk_index].push_back(action.gradient_modes[input_index]);
      }
    }
  }

  const LoweredGraph& lowered_graph_;
  const ExecutionSchedule& schedule_;
};

/// Returns the plans for a decreasing sequence of budgets, down to the first that is rejected.
std::vector<MemoryPlan> plan_decreasing_budgets(const LoweredGraph& lowered_graph,
                                                const Workload& workload) {
  std::vector<MemoryPlan> plans;
  for (Bytes budget_bytes = 4 * kGiB; budget_bytes > 0; budget_bytes = budget_bytes * 2 / 3) {
    try {
      plans.push_back(
          plan_memory(lowered_graph.graph, lowered_graph.target, workload, {budget_bytes, 0}));
    } catch (const MemoryError&) {
      break;
    }
    EXPECT_LE(plans.back().get_peak_bytes(), budget_bytes);
  }
  return plans;
}

graph::Graph create_wide_graph() {
  GraphBuilder builder;
  builder.add_conv(builder.add_conv(builder.add_conv(0, 64, 5), 64, 5, 2), 1, 5);
  return builder.graph;
}

TEST(MemoryPlan, FitsBudgetAndAccumulatesEachChunkOnce) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random{seed};
    const LoweredGraph lowered_graph(generate_random_graph(seed),
                                     {.is_gpu = seed % 2 == 0, .thread_count = 2},
                                     /*is_training=*/true);
    const Workload workload{
        random.sample_int(1, 24), {random.sample_int(90, 300), 200}, {512, 512}, {}};
    const auto backward_op_count =
        std::ranges::count(lowered_graph.fused_ops, true, &graph::FusedOp::requires_grad);
    for (const MemoryPlan& plan : plan_decreasing_budgets(lowered_graph, workload)) {
      const ExecutionSchedule& schedule = plan.training.value().schedule;
      ValidatingExecutor executor(lowered_graph, schedule);
      EXPECT_LE(ScheduleInterpreter().run_schedule(schedule, executor), plan.get_buffer_bytes());
      EXPECT_TRUE(executor.live_ranges.empty());
      EXPECT_EQ(executor.accumulating_backward_count,
                backward_op_count * schedule.get_chunk_count());
      EXPECT_TRUE(executor.input_gradient_modes.empty());
    }
  }
}

TEST(MemoryPlan, WritesInputGradientOncePerConsumerOutsideArena) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    const LoweredGraph lowered_graph(generate_random_graph(seed), {}, /*is_training=*/true,
                                     {.input_requires_grad = true});
    const Workload workload{6, {200, 200}, {}, {}, /*input_requires_grad=*/true};
    int64_t consumer_count = 0;
    for (const graph::FusedOp& fused_op : lowered_graph.fused_ops) {
      consumer_count += std::ranges::count(fused_op.inputs, 0, &graph::OpInput::producer_index);
    }
    std::vector expected_modes(consumer_count, GradientMode::kAccumulate);
    expected_modes.at(0) = GradientMode::kOverwrite;
    const std::vector<MemoryPlan> plans = plan_decreasing_budgets(lowered_graph, workload);
    ASSERT_FALSE(plans.empty());
    for (const MemoryPlan& plan : plans) {
      const ExecutionSchedule& schedule = plan.training.value().schedule;
      ValidatingExecutor executor(lowered_graph, schedule);
      ScheduleInterpreter().run_schedule(schedule, executor);
      EXPECT_TRUE(executor.live_ranges.empty());
      for (int chunk_index = 0; chunk_index < schedule.get_chunk_count(); ++chunk_index) {
        EXPECT_EQ(executor.input_gradient_modes[chunk_index], expected_modes);
      }
    }
  }
}

TEST(MemoryPlan, TilesTrainingOnlyIfOneSliceExceedsBudget) {
  const Workload workload{2, {512, 512}, {}, {}};
  EXPECT_FALSE(plan_memory(create_wide_graph(), {}, workload, {kGiB, 0}).training->is_tiled());
  const MemoryPlan plan = plan_memory(create_wide_graph(), {}, workload, {60 * kMiB, 0});
  EXPECT_TRUE(plan.training->is_tiled());
  EXPECT_EQ(plan.training->get_batch_size(), 2);
  EXPECT_GT(plan.training->relative_cost, 1);
  EXPECT_LT(plan.training->relative_cost, 1.3);
}

TEST(MemoryPlan, CheckpointsDeepGraphWithoutBatchNorm) {
  GraphBuilder builder;
  int node = 0;
  for (int layer_index = 1; layer_index < 300; ++layer_index) {
    node = builder.add_relu(builder.add_conv(node, 64, 3));
  }
  builder.add_conv(node, 1, 3);
  const MemoryPlan plan = plan_memory(builder.graph, {}, {1, {362, 362}, {}, {}}, {kGiB, 0});
  EXPECT_FALSE(plan.training->is_tiled());
  EXPECT_LT(plan.training->relative_cost, 1.4);
}

TEST(MemoryPlan, CountsInferenceBufferDuringTiledGpuTraining) {
  const Workload workload{1, {2048, 2048}, {2048, 2048}, {}};
  const MemoryPlan plan = plan_memory(create_wide_graph(), {.is_gpu = true}, workload, {kGiB, 0});
  ASSERT_TRUE(plan.training->is_tiled());
  EXPECT_TRUE(plan.training->target.use_libtorch);
  EXPECT_LE(compute_total_bytes(plan.fixed_reservations) + plan.inference->get_buffer_bytes() +
                plan.training->scratch.libtorch_bytes,
            kGiB);
}

TEST(MemoryPlan, TilesInferenceThatExceedsBudget) {
  const Workload workload{2, {64, 64}, {512, 512}, {}};
  const MemoryPlan plan = plan_memory(create_wide_graph(), {}, workload, {40 * kMiB, 0});
  EXPECT_GT(plan.inference.value().tiles.size(), 1);
  EXPECT_LE(plan.get_peak_bytes(), 40 * kMiB);
}

TEST(MemoryPlan, SuggestedBudgetFitsProcessWithLargerRuntime) {
  const graph::Graph graph = create_wide_graph();
  const Workload workload{8, {512, 512}, {512, 512}, {}};
  constexpr Bytes kRuntimeBytes = 200 * kMiB;
  constexpr Bytes kLargerRuntimeBytes = kRuntimeBytes + 32 * kMiB;
  const std::regex suggestion_pattern(R"(memory\.budget=(\d+)MiB)");
  for (Bytes budget_bytes = 100 * kMiB; budget_bytes < kRuntimeBytes; budget_bytes += 17 * kMiB) {
    std::string error_message;
    try {
      plan_memory(graph, {}, workload, {budget_bytes, kRuntimeBytes});
    } catch (const MemoryError& error) {
      error_message = error.what();
    }
    std::smatch match;
    ASSERT_TRUE(std::regex_search(error_message, match, suggestion_pattern)) << error_message;
    const Bytes suggested_budget_bytes = std::stoi(match[1]) * kMiB;
    EXPECT_NO_THROW(
        plan_memory(graph, {}, workload, {suggested_budget_bytes, kLargerRuntimeBytes}));
  }
}

TEST(MemoryPlan, RetriesReachSmallestPlanBeforeFailing) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    SCOPED_TRACE(seed);
    const graph::Graph graph = generate_random_graph(seed);
    const Target target{.is_gpu = seed % 2 == 0};
    const Workload workload{12, {200, 200}, {512, 512}, {}};
    MemoryPlan plan = plan_memory(graph, target, workload, {4 * kGiB, kGiB});
    const auto retry_planning = [&] {
      for (int attempt_index = 0; attempt_index < 40; ++attempt_index) {
        plan = plan_memory(graph, target, workload,
                           {compute_retry_budget(graph, target, workload, plan), kGiB});
      }
    };
    EXPECT_THROW(retry_planning(), MemoryError);
    EXPECT_THROW(plan_memory(graph, target, workload, {plan.get_peak_bytes() - 1, kGiB}),
                 MemoryError);
  }
}

TEST(MemoryPlan, ReservesLibtorchMemoryOnlyForOpsWithoutNativeKernel) {
  const Workload workload{1, {32, 32}, {}, {}};
  const auto compute_libtorch_bytes = [&](const graph::Graph& graph, const Target& target) {
    return plan_memory(graph, target, workload, {kGiB, 0}).training.value().scratch.libtorch_bytes;
  };
  GraphBuilder builder;
  const int tanh_index = builder.add_node(graph::ops::Tanh{}, {builder.add_conv(0, 4, 3)});
  builder.add_conv(builder.add_conv(tanh_index, 60, 3), 1, 3);
  constexpr Bytes kBytesPerChannel = Bytes{6} * 32 * 32 * sizeof(float);  // six fp32 copies
  EXPECT_EQ(compute_libtorch_bytes(create_wide_graph(), {}), 0);
  EXPECT_EQ(compute_libtorch_bytes(builder.graph, {}), (4 + 4) * kBytesPerChannel);
  EXPECT_EQ(compute_libtorch_bytes(builder.graph, {.use_libtorch = true}),
            (4 + 60) * kBytesPerChannel + Bytes{3} * 60 * 4 * 9 * Bytes{sizeof(float)});
}

TEST(MemoryPlan, UsesLargeCpuChunksOnlyForLargeWeightsAndIfTheyFit) {
  const Workload workload{8, {128, 128}, {}, {}};
  for (const int channel_count : {64, 1500}) {
    GraphBuilder builder;
    builder.add_conv(builder.add_conv(builder.add_conv(0, channel_count, 1), channel_count, 1), 1,
                     1);
    const TrainingPlan plan = plan_training(builder.graph, {}, workload, 64 * kGiB);
    EXPECT_EQ(plan.schedule.chunk_size, channel_count == 64 ? 2 : 8);
    if (channel_count == 64) continue;
    EXPECT_EQ(
        plan_training(builder.graph, {}, workload, plan.get_total_bytes() / 2).schedule.chunk_size,
        2);
  }
}

TEST(MemoryPlan, NamesLayerThatRulesOutTiles) {
  GraphBuilder builder;
  builder.add_conv(builder.add_node(graph::ops::InstanceNorm{}, {builder.add_conv(0, 8, 3)}), 1, 3);
  const Workload workload{1, {2000, 2000}, {3000, 3000}, {}};
  constexpr const char* kExpected = "no tiles, because layer `layer2` (instance_norm)";
  const MemoryPlan plan = plan_memory(builder.graph, {}, workload, {64 * kGiB, 0});
  EXPECT_EQ(plan.inference.value().tiles.size(), 1);
  EXPECT_THAT(plan.tiling_restriction, ::testing::HasSubstr(kExpected));
  EXPECT_THAT([&] { plan_memory(builder.graph, {}, workload, {100 * kMiB, 0}); },
              ::testing::ThrowsMessage<MemoryError>(::testing::HasSubstr(kExpected)));
}

TEST(LoweredGraph, StoresRearrangedImagesInFloat32) {
  GraphBuilder builder;
  const int unshuffled = builder.add_node(graph::ops::PixelUnshuffle{}, {0});
  const int subpixels = builder.add_conv(builder.add_conv(unshuffled, 8, 3), 4, 3);
  builder.add_node(graph::ops::PixelShuffle{}, {subpixels});
  const LoweredGraph lowered_graph(
      builder.graph, {.is_gpu = true, .dtype = graph::DType::kBFloat16}, /*is_training=*/true);
  for (const kernels::KernelSpec& spec : lowered_graph.kernel_specs) {
    EXPECT_EQ(spec.output.dtype == graph::DType::kFloat32, spec.output.channel_count != 8);
  }
}

TEST(LoweredGraph, StoresInputOutputAndSingleChannelTensorsInFloat32) {
  using graph::DType;
  GraphBuilder builder(3);
  builder.add_conv(builder.add_conv(builder.add_conv(0, 8, 3), 1, 3), 2, 3);
  const LoweredGraph lowered_graph(builder.graph, {.is_gpu = true, .dtype = DType::kBFloat16},
                                   /*is_training=*/true);
  std::vector<DType> dtypes;
  dtypes.reserve(lowered_graph.size());
  for (const kernels::KernelSpec& spec : lowered_graph.kernel_specs) {
    dtypes.push_back(spec.output.dtype);
  }
  EXPECT_THAT(dtypes, ::testing::ElementsAre(DType::kFloat32, DType::kBFloat16, DType::kFloat32,
                                             DType::kFloat32));
}

}  // namespace
}  // namespace denoise::planner
