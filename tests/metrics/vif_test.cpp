// tests/python/test_eval_metrics.py compares VIF with torchmetrics.

#include "metrics/vif.h"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "core/random.h"

namespace denoise::metrics {
namespace {

constexpr Extent kVifExtent{kMinVifSide, 50};

std::vector<float> generate_uniform_image(uint64_t seed) {
  Random random{seed};
  std::vector<float> image(kVifExtent.get_pixel_count());
  for (float& pixel : image) pixel = static_cast<float>(random.sample_uniform(0, 255));
  return image;
}

TEST(Vif, IsOneForShiftedCopy) {
  const std::vector<float> target = generate_uniform_image(1);
  std::vector<float> image = target;
  for (float& pixel : image) pixel += 1000;
  EXPECT_NEAR(compute_vif(image, target, kVifExtent).target_reference, 1, 1e-5);
}

TEST(Vif, SwappingImagesSwapsReferences) {
  const std::vector<float> sharp_image = generate_uniform_image(1);
  std::vector<float> faint_image = sharp_image;
  for (float& pixel : faint_image) pixel /= 2;
  const VifScores scores = compute_vif(faint_image, sharp_image, kVifExtent);
  EXPECT_LT(scores.target_reference, 0.9);
  EXPECT_GT(scores.image_reference, 1.1);
  EXPECT_DOUBLE_EQ(compute_vif(sharp_image, faint_image, kVifExtent).target_reference,
                   scores.image_reference);
}

TEST(Vif, IsUndefinedForConstantReferenceAndSmallImage) {
  const std::vector<float> target = generate_uniform_image(1);
  const VifScores scores = compute_vif(std::vector<float>(target.size(), 2924), target, kVifExtent);
  EXPECT_NEAR(scores.target_reference, 0, 1e-6);
  EXPECT_TRUE(std::isnan(scores.image_reference));
  EXPECT_TRUE(std::isnan(compute_vif(target, target, {kMinVifSide - 1, 50}).target_reference));
}

}  // namespace
}  // namespace denoise::metrics
