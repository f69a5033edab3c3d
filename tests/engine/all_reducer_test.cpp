#include "engine/all_reducer.h"

#include <ATen/ops/ones.h>

#include <optional>

#include "core/error.h"
#include "engine/fixtures.h"

namespace denoise::testing {
namespace {

/// Simulates a second rank with identical data, so an all-reduce doubles each value.
class DoublingCommunicator final : public distributed::Communicator {
 public:
  [[nodiscard]] distributed::RankInfo get_rank_info() const override { return {.rank_count = 2}; }

  int message_count = 0;
  std::optional<int> failing_message_index;  // throws once, before this message

 private:
  void run_collective(distributed::Collective /*collective*/,
                      std::span<std::byte> buffer) override {
    if (failing_message_index == message_count) {
      failing_message_index.reset();
      throw MemoryError("out of memory");
    }
    ++message_count;
    for (double& value :
         std::span(reinterpret_cast<double*>(buffer.data()), buffer.size() / sizeof(double))) {
      value *= 2;
    }
  }
};

class SimulatedRank {
 public:
  explicit SimulatedRank(const graph::Graph& graph) : model_(generate_model(graph, 7)) {
    all_reducer_.begin_step(2 * kSliceCount);
  }

  /// Each call uses a new runner, as after replanning.
  at::Tensor run_step(PlanConfig config) {
    return create_runner(config)->train_step(inputs_, targets_, at::ones({}, get_test_device()));
  }

  void run_forward_and_backward(PlanConfig config) {
    const auto runner = create_runner(config, /*has_separate_backward=*/true);
    const auto [output, context] = runner->forward(inputs_, {});
    all_reducer_.begin_step(2 * kSliceCount);
    runner->backward(context, output.cpu().sub(targets_).div(output.numel()));
  }

  /// Adds the other rank's gradients, and returns the autograd step on the global batch.
  [[nodiscard]] engine::ReferenceStep complete_global_step() const {
    const graph::Graph& graph = model_.get_graph();
    for (const graph::Parameter& parameter : graph::list_parameters(graph)) {
      if (graph.get_node(parameter.node_index).has_type<ops::BatchNorm>()) continue;
      model_.get_flat_gradients().narrow(0, parameter.offset, parameter.element_count).mul_(2);
    }
    return run_fp64_step(generate_model(graph, 7), inputs_.repeat({2, 1, 1, 1}),
                         targets_.repeat({2, 1, 1, 1}));
  }

  [[nodiscard]] const engine::Model& get_model() const { return model_; }

  DoublingCommunicator communicator;

 private:
  static constexpr int kSliceCount = 3;
  static constexpr Extent kExtent{18, 21};

  std::unique_ptr<engine::Runner> create_runner(PlanConfig config,
                                                bool has_separate_backward = false) {
    planner::Workload workload{kSliceCount, kExtent, {}, {}};
    workload.has_separate_backward = has_separate_backward;
    engine::PlannedRunnerOptions options =
        create_runner_options(model_.get_graph(), workload, config);
    options.all_reducer = &all_reducer_;
    return engine::create_planned_runner(model_, options);
  }

  engine::Model model_;
  at::Tensor inputs_ = generate_images(kSliceCount, kExtent, 1);
  at::Tensor targets_ = generate_images(kSliceCount, kExtent, 2);
  engine::AllReducer all_reducer_{communicator};
};

TEST(AllReducer, StepMatchesGlobalBatchOnRandomGraphs) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    SimulatedRank rank(generate_random_graph(seed, {.has_relus = false}));
    const at::Tensor loss = rank.run_step({2, 0.5, false, seed % 2 == 0 ? 0 : 8});
    expect_step_matches(rank.get_model(), loss, rank.complete_global_step(), 1e-4);
  }
}

TEST(AllReducer, ForwardAndBackwardMatchGlobalBatchOnRandomGraphs) {
  for (uint64_t seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    SimulatedRank rank(generate_random_graph(seed, {.has_relus = false}));
    rank.run_forward_and_backward({2, 0.5});
    expect_gradients_match(rank.get_model(), rank.complete_global_step(), 1e-4);
  }
}

// The other ranks would match a repeated message with a later collective.
TEST(AllReducer, RetryWithAnotherPlanRepeatsNoMessage) {
  constexpr int kMessageCount = 5;  // two per BatchNorm, and the loss
  GraphBuilder builder;
  const int first_block = builder.add_batch_norm(builder.add_conv(0, 8, 3));
  builder.add_conv(builder.add_batch_norm(builder.add_conv(first_block, 4, 5, 2)), 1, 3);
  for (int message_index = 0; message_index < kMessageCount; ++message_index) {
    SCOPED_TRACE(message_index);
    SimulatedRank rank(builder.graph);
    rank.communicator.failing_message_index = message_index;
    EXPECT_THROW(rank.run_step({3, 1}), MemoryError);
    const at::Tensor loss = rank.run_step({1, 0, false, 10});
    expect_step_matches(rank.get_model(), loss, rank.complete_global_step(), 1e-4);
    EXPECT_EQ(rank.communicator.message_count, kMessageCount);
  }
}

}  // namespace
}  // namespace denoise::testing
