#pragma once

#include <filesystem>

namespace denoise::commands {

/// Median durations per slice, on one thread.
struct DataTimings {
  double fbp_seconds = 0;         // FBP of a sinogram in memory
  double read_seconds = 0;        // a sinogram and its target, shuffled, from the page cache
  double metrics_seconds = 0;     // PSNR and SSIM
  double projection_seconds = 0;  // from a target to its transmissions
  double noise_seconds = 0;       // from transmissions to a noisy sinogram
};

/// Times the data pipeline on the first shard of a LoDoPaB-CT directory. Throws InputError for
/// unusable data.
DataTimings benchmark_data_pipeline(const std::filesystem::path& directory);

}  // namespace denoise::commands
