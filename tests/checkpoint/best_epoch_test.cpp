#include "checkpoint/best_epoch.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

namespace denoise::checkpoint {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

TEST(FindBestEpoch, SelectsEarliestHighestFiniteScore) {
  for (const double non_finite_psnr : {kInfinity, -kInfinity, std::nan("")}) {
    EXPECT_FALSE(find_best_epoch({{.epoch_count = 1, .val_psnr = non_finite_psnr}}).has_value());
    const auto best_score = find_best_epoch({{.epoch_count = 1, .val_psnr = non_finite_psnr},
                                             {.epoch_count = 4, .val_psnr = -3},
                                             {.epoch_count = 2, .val_psnr = -3},
                                             {.epoch_count = 3, .val_psnr = -5},
                                             {.epoch_count = 5, .val_psnr = non_finite_psnr}});
    EXPECT_EQ(best_score.value().epoch_count, 2);
  }
}

TEST(Score, IsWorseThanInputOnlyBeyondRoundingTolerance) {
  const auto is_worse = [](double val_psnr, double input_psnr) {
    return Score{.val_psnr = val_psnr, .input_psnr = input_psnr}.is_worse_than_input();
  };
  EXPECT_TRUE(is_worse(29.9, 30));
  EXPECT_TRUE(is_worse(-kInfinity, 30));
  EXPECT_TRUE(is_worse(std::nan(""), 30));
  EXPECT_FALSE(is_worse(30 - 1e-5, 30));
  EXPECT_FALSE(is_worse(30, std::nan("")));
}

}  // namespace
}  // namespace denoise::checkpoint
