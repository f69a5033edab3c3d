#include <gmock/gmock.h>

#include "core/error.h"
#include "engine/engine.h"
#include "engine/fixtures.h"

namespace denoise::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

graph::Graph build_batch_norm_graph() {
  GraphBuilder builder;
  builder.add_conv(builder.add_batch_norm(builder.add_conv(0, 4, 3)), 1, 3);
  return builder.graph;
}

TEST(Model, LoadsOnlyExactlyMatchingState) {
  engine::Model model(build_batch_norm_graph(), 1, get_test_device());
  engine::NamedTensors state = generate_model(model.get_graph(), 2).get_state();
  const auto load_state = [&] { model.load_state(state, "file"); };
  load_state();
  EXPECT_TRUE(model.get_state().at("layer2.running_var").equal(state.at("layer2.running_var")));

  state["extra"] = state.at("layer1.bias");
  EXPECT_THAT(load_state, ThrowsMessage<InputError>(HasSubstr("file: unexpected tensor `extra`")));
  state["layer1.weight"] = state.at("layer1.bias");
  EXPECT_THAT(load_state, ThrowsMessage<InputError>(HasSubstr("shape [4], expected [4, 1, 3, 3]")));
  state.erase("layer1.bias");
  EXPECT_THAT(load_state, ThrowsMessage<InputError>(HasSubstr("missing tensor `layer1.bias`")));
}

TEST(Model, AliasesCallerTensors) {
  const graph::Graph graph = build_batch_norm_graph();
  engine::NamedTensors state = generate_model(graph, 2).get_state();
  for (auto& [name, tensor] : state) tensor = tensor.clone();
  engine::Model model(graph, state);
  engine::Engine engine(model, get_test_options(), {2, {8, 8}, {}, {}}, get_test_communicator());

  state.at("layer3.weight").mul_(2);
  const at::Tensor images = generate_images(2, {8, 8}, 1);
  const auto expected = run_fp64_step(engine::Model(graph, state), images, images);
  expect_step_matches(model, engine.train_step(images, images).loss, expected, 1e-4);
  EXPECT_EQ(state.at("layer2.num_batches_tracked").item<int64_t>(), 1);

  state["layer3.weight"] = state.at("layer3.weight").to(at::kDouble);
  EXPECT_THAT([&] { engine::Model(graph, state); },
              ThrowsMessage<InputError>(HasSubstr("tensor `layer3.weight` is")));
}

}  // namespace
}  // namespace denoise::testing
