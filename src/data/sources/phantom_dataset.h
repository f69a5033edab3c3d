#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

namespace denoise::data {

struct PhantomDatasetOptions {
  int training_slice_count = 48;
  int validation_slice_count = 8;
  uint64_t seed = 0;
};

/// Writes chest phantoms and their low-dose sinograms to `output_directory`, with LoDoPaB-CT's
/// geometry, noise and file layout. The values depend only on `options`, not on the thread count.
/// One thread calls `report_progress` with the approximate number of completed slices. Throws
/// InputError instead of overwriting a shard that this function did not write.
void write_phantom_dataset(
    const std::filesystem::path& output_directory, const PhantomDatasetOptions& options,
    const std::function<void(int)>& report_progress = [](int) {});

}  // namespace denoise::data
