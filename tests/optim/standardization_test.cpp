#include "optim/standardization.h"

#include <ATen/ops/rand.h>
#include <gtest/gtest.h>

#include "config/load.h"

namespace denoise::optim {
namespace {

TEST(Standardization, UnfoldingInvertsFolding) {
  for (const char* model_override :
       {"model.name=dilated", "model.name=unet",
        "model.layers=[{type: conv, channels: 1, kernel: 3}]",
        "model.layers=[{type: conv, channels: 1, kernel: 3, bias: no}]"}) {
    const graph::Graph graph = config::load_settings({}, {model_override}).model.graph;
    const Standardization standardization(graph, {.mean = 0.17, .stddev = 0.1, .rms_error = 0.02},
                                          engine::Loss::kMse);
    const at::Tensor expected = at::rand({graph::count_parameters(graph)});
    const at::Tensor actual = expected.clone();
    standardization.fold_weights(actual);
    standardization.unfold_weights(actual);
    EXPECT_LT(actual.sub(expected).norm().div(expected.norm()).item<double>(), 1e-6)
        << model_override;
  }
}

}  // namespace
}  // namespace denoise::optim
