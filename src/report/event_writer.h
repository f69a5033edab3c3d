#pragma once

#include <filesystem>
#include <vector>

#include "checkpoint/train_progress.h"
#include "report/image_grid.h"

namespace denoise::report {

/// Writes a run's TensorBoard event file, with the epoch as the step. Throws Error if a write
/// fails. Not thread-safe.
class EventWriter {
 public:
  /// Creates an event file with exactly the epochs of `history`, and truncates all previous files.
  EventWriter(const std::filesystem::path& run_directory,
              const std::vector<checkpoint::EpochRecord>& history);

  void add_scalars(const checkpoint::EpochRecord& record) const;
  void add_image(int epoch, const PngImage& image) const;

 private:
  std::filesystem::path path_;
};

}  // namespace denoise::report
