#pragma once

namespace denoise::optim {

/// Statistics of the training images in the network's value range, measured before the first step.
struct ImageStatistics {
  double mean = 0;          // mean of the inputs
  double stddev = 1;        // standard deviation of the inputs
  double rms_error = 1;     // RMS of target - input
  double negative_rms = 0;  // RMS of min(target, 0); not stored in checkpoints
};

}  // namespace denoise::optim
