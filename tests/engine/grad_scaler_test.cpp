#include "engine/grad_scaler.h"

#include <ATen/ops/full.h>

#include "engine/fixtures.h"

namespace denoise::testing {
namespace {

TEST(GradScaler, UnscalesGradientsAndBacksOffAfterOverflow) {
  engine::GradScaler scaler(true, 1000, get_test_device());
  const auto initial_scale = scaler.get_scale().item<float>();
  const at::Tensor gradients = at::full({4}, 3 * initial_scale, get_test_device());
  EXPECT_EQ(scaler.unscale_and_update(gradients).item<float>(), 0);
  EXPECT_EQ(gradients.max().item<float>(), 3);

  EXPECT_EQ(scaler.unscale_and_update(gradients.div(0)).item<float>(), 1);
  engine::GradScaler resumed_scaler(true, 1000, get_test_device());
  resumed_scaler.load_state(scaler.get_state());
  EXPECT_EQ(resumed_scaler.get_scale().item<float>(), initial_scale / 4);
}

}  // namespace
}  // namespace denoise::testing
