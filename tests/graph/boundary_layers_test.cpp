#include "graph/boundary_layers.h"

#include <gtest/gtest.h>

#include "support/random_graph.h"

namespace denoise::graph {
namespace {

TEST(BoundaryLayers, FindsResidualOfCenterSliceOnlyIfInputHasPositiveSign) {
  for (const bool is_input_first : {true, false}) {
    denoise::testing::GraphBuilder builder(3);
    const int center_index = builder.add_node(ops::Narrow{{}, 1, 1}, {0});
    const int first_index =
        builder.add_conv(builder.add_node(ops::Pad{{}, {1, 1, 1, 1}}, {0}), 8, 3);
    const int last_index =
        builder.add_node(ops::ConvTranspose{{}, ops::Conv(1, 3, 1, 1, 2)}, {first_index});
    builder.add_node(ops::Subtract{}, is_input_first ? std::vector{center_index, last_index}
                                                     : std::vector{last_index, center_index});

    const BoundaryLayers layers = find_boundary_layers(builder.graph);
    EXPECT_EQ(layers.input_conv_indices, std::vector{first_index});
    EXPECT_EQ(layers.is_residual, is_input_first);
    EXPECT_EQ(layers.contains(last_index), is_input_first);
  }
}

}  // namespace
}  // namespace denoise::graph
