#pragma once

#include <optional>

namespace denoise::checkpoint {

/// The `checkpoint` section of a config.
struct CheckpointOptions {
  double interval_minutes = 5;    // between checkpoints within an epoch
  std::optional<int> keep_count;  // newest checkpoints retained besides the best; empty: all
};

}  // namespace denoise::checkpoint
