#pragma once

#include <span>
#include <vector>

#include "report/chart.h"
#include "report/run_summary.h"

namespace denoise::report {

/// Returns charts of PSNR, loss, SSIM, learning rate, throughput and memory by epoch. The color
/// index of each run is its index in `runs`. Thread-safe.
std::vector<Chart> build_training_charts(std::span<const RunSummary> runs);

}  // namespace denoise::report
