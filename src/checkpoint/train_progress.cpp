#include "checkpoint/train_progress.h"

#include <cmath>

namespace denoise::checkpoint {

bool Score::is_worse_than_input() const {
  constexpr double kPsnrTolerance = 0.01;  // dB; rounding must not rank an identity model lower
  return std::isfinite(input_psnr) &&
         (std::isnan(val_psnr) || val_psnr < input_psnr - kPsnrTolerance);
}

Score EpochRecord::get_score() const {
  return {
      .epoch_count = epoch, .val_psnr = val_psnr, .val_ssim = val_ssim, .input_psnr = input_psnr};
}

}  // namespace denoise::checkpoint
