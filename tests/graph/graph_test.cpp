#include "graph/graph.h"

#include <gmock/gmock.h>

#include "core/error.h"
#include "support/random_graph.h"

namespace denoise::graph {
namespace {

using denoise::testing::GraphBuilder;

auto throws_input_error(const char* expected_message) {
  return ::testing::ThrowsMessage<InputError>(::testing::HasSubstr(expected_message));
}

TEST(Graph, RejectsIncompatibleInputs) {
  GraphBuilder builder;
  const int wide_conv_index = builder.add_conv(0, 8, 3);
  EXPECT_THAT([&] { builder.add_node(ops::Add{}, {0, wide_conv_index}); },
              throws_input_error("layer `layer2`: inputs have 1 and 8 channels"));

  const int unpadded_conv_index = builder.add_node(ops::Conv(1, 5), {wide_conv_index});
  builder.add_node(ops::Add{}, {0, unpadded_conv_index});
  EXPECT_THAT([&] { return builder.graph.infer_extents({20, 30}); },
              throws_input_error("inputs have 20 x 30 and 16 x 26 pixels"));
  EXPECT_THAT([&] { return builder.graph.infer_extents({4, 4}); },
              throws_input_error("has an empty output"));
}

TEST(Graph, RejectsAttributeOutOfRange) {
  GraphBuilder builder;
  EXPECT_THAT([&] { builder.add_conv(0, 8, 33); },
              throws_input_error("`kernel` is 33, expected 1 to 31"));
}

TEST(Graph, RejectsUnusedLayer) {
  GraphBuilder builder;
  builder.add_conv(0, 8, 3);
  builder.add_conv(0, 1, 3);
  EXPECT_THAT([&] { builder.graph.validate(); }, throws_input_error("layer `layer1` is unused"));
}

TEST(Graph, DerivesWeightShapeFromInputChannelCount) {
  GraphBuilder builder(3);
  builder.add_conv(0, 8, 5);
  EXPECT_THAT(list_parameters(builder.graph).front().spec.shape,
              ::testing::ElementsAre(8, 3, 5, 5));
}

}  // namespace
}  // namespace denoise::graph
