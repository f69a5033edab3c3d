#include "evaluation/evaluator.h"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

namespace denoise::evaluation {
namespace {

constexpr Extent kExtent{8, 8};

/// A linear ramp from `offset` to `offset` + 0.5.
std::vector<float> generate_ramp(float offset) {
  std::vector<float> pixels(kExtent.get_pixel_count());
  for (size_t index = 0; index < pixels.size(); ++index) {
    pixels[index] =
        offset + 0.5F * static_cast<float>(index) / static_cast<float>(pixels.size() - 1);
  }
  return pixels;
}

SliceScores evaluate_slice(const std::vector<float>& input, const std::vector<float>& output,
                           const std::vector<float>& target, const EvaluatorOptions& options = {}) {
  Evaluator evaluator(options);
  evaluator.add_batch({kExtent, input, output, target});
  return evaluator.get_scores().at(0);
}

TEST(Evaluator, ComputesMetricsOfConstantOffset) {
  const SliceScores scores = evaluate_slice(generate_ramp(0.05F), generate_ramp(-0.005F),
                                            generate_ramp(0), {.error_scale = 1000});
  EXPECT_NEAR(scores.input.psnr, 20, 1e-3);
  EXPECT_NEAR(scores.output.psnr, 40, 1e-3);
  EXPECT_NEAR(scores.output.unit_range_psnr, 40 + 20 * std::log10(2.0), 1e-3);
  EXPECT_NEAR(scores.output.rmse, 5, 1e-3);
  EXPECT_NEAR(scores.output.mean_error, -5, 1e-3);
  EXPECT_FALSE(scores.is_identical_pair());
}

TEST(Evaluator, ValidationMetricsMatchFullMetricSet) {
  const std::vector<float> input = generate_ramp(0.05F);
  const std::vector<float> output = generate_ramp(0.01F);
  const std::vector<float> target = generate_ramp(0);
  const SliceScores expected = evaluate_slice(input, output, target);
  const SliceScores actual =
      evaluate_slice(input, output, target, {.metric_set = MetricSet::kValidation});
  EXPECT_EQ(actual.output.psnr, expected.output.psnr);
  EXPECT_EQ(actual.output.ssim, expected.output.ssim);
  EXPECT_NEAR(actual.input.psnr, expected.input.psnr, 1e-4);
  EXPECT_TRUE(std::isnan(actual.input.ssim));
}

TEST(Evaluator, ConstantTargetHasOnlyUnitRangeMetrics) {
  const std::vector<float> target(kExtent.get_pixel_count(), 0.25F);
  const SliceScores scores = evaluate_slice(generate_ramp(0), generate_ramp(0), target);
  EXPECT_TRUE(scores.has_constant_target);
  EXPECT_TRUE(std::isnan(scores.output.psnr));
  EXPECT_TRUE(std::isfinite(scores.output.unit_range_psnr));
  EXPECT_FALSE(scores.is_output_constant.has_value());
}

TEST(Evaluator, DetectsIdenticalPair) {
  EXPECT_TRUE(
      evaluate_slice(generate_ramp(0), generate_ramp(0.1F), generate_ramp(0)).is_identical_pair());
}

TEST(Evaluator, DetectsConstantAndNonfiniteOutputs) {
  std::vector<float> output(kExtent.get_pixel_count(), 0.25F);
  EXPECT_EQ(evaluate_slice(generate_ramp(0.1F), output, generate_ramp(0)).is_output_constant, true);
  output.front() = NAN;
  EXPECT_FALSE(evaluate_slice(generate_ramp(0.1F), output, generate_ramp(0)).is_output_finite);
}

}  // namespace
}  // namespace denoise::evaluation
