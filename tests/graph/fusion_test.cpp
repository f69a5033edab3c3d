#include "graph/fusion.h"

#include <gtest/gtest.h>

#include "support/random_graph.h"

namespace denoise::graph {
namespace {

using denoise::testing::GraphBuilder;

TEST(Fusion, StoresOnlyConvolutionOutputs) {
  GraphBuilder builder;
  const int first_relu_index = builder.add_relu(builder.add_conv(0, 8, 3));
  const int second_relu_index =
      builder.add_relu(builder.add_batch_norm(builder.add_conv(first_relu_index, 4, 3)));
  builder.add_conv(builder.add_node(ops::Concat{}, {second_relu_index, first_relu_index}), 1, 3);

  const std::vector<FusedOp> fused_ops = fuse_graph(builder.graph);
  ASSERT_EQ(fused_ops.size(), 4);
  EXPECT_TRUE(fused_ops[2].norm_node_index);
  EXPECT_EQ(fused_ops[2].negative_slope, 0);
  ASSERT_EQ(fused_ops[3].inputs.size(), 2);
  EXPECT_EQ(fused_ops[3].inputs[0].producer_index, 2);
  EXPECT_EQ(fused_ops[3].inputs[1].producer_index, 1);
}

TEST(Fusion, CopiesTensorReadBeforeAndAfterActivation) {
  GraphBuilder builder;
  const int conv_index = builder.add_conv(0, 1, 3);
  builder.add_node(ops::Add{}, {builder.add_relu(conv_index), conv_index});

  const std::vector<FusedOp> fused_ops = fuse_graph(builder.graph);
  ASSERT_EQ(fused_ops.size(), 4);
  EXPECT_EQ(fused_ops[1].negative_slope, 1);
  EXPECT_TRUE(std::holds_alternative<ops::Concat>(fused_ops[2].op));
  EXPECT_EQ(fused_ops[2].negative_slope, 0);
}

TEST(Fusion, RewritesConvolutionVariantsAsPlainConvolutions) {
  GraphBuilder builder;
  ops::Conv reflecting_conv(8, 3, 1, 1, 1);
  reflecting_conv.padding_mode = ops::PaddingMode::kReflect;
  const int conv_index = builder.add_node(reflecting_conv, {0});
  builder.add_node(ops::ConvTranspose{{}, ops::Conv(1, 5, 1, 1, 1)}, {conv_index});

  const std::vector<FusedOp> fused_ops = fuse_graph(builder.graph);
  ASSERT_EQ(fused_ops.size(), 4);
  EXPECT_EQ(fused_ops[1].op, Op(ops::Pad{{}, {1, 1, 1, 1}, ops::PaddingMode::kReflect}));
  EXPECT_EQ(fused_ops[2].op, Op(ops::Conv(8, 3)));
  EXPECT_EQ(fused_ops[3].op, Op(ops::Conv(1, 5, 1, 1, 3)));
  EXPECT_TRUE(fused_ops[3].has_transposed_weight);
}

TEST(Fusion, PropagatesRequiresGradFromInput) {
  GraphBuilder builder;
  builder.add_conv(builder.add_node(ops::Tanh{}, {0}), 1, 3);
  EXPECT_FALSE(fuse_graph(builder.graph)[1].requires_grad);
  EXPECT_TRUE(fuse_graph(builder.graph, {.input_requires_grad = true})[1].requires_grad);
}

}  // namespace
}  // namespace denoise::graph
