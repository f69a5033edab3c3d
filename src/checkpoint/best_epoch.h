#pragma once

#include <optional>
#include <vector>

#include "checkpoint/train_progress.h"

// The definition of "best" for checkpoints/best, the report, early stopping and the run summary.
namespace denoise::checkpoint {

/// The score of the weights at `progress.position`, if they have been validated.
std::optional<Score> get_current_score(const TrainProgress& progress);

/// The candidates for the best checkpoint: `initial_score`, `best_score` and the epochs after any
/// branch point. A parent's epochs are excluded, since they may have been scored on other data.
std::vector<Score> list_candidate_scores(const TrainProgress& progress);

/// The earliest of the `scores` with the highest finite `val_psnr`.
std::optional<Score> find_best_epoch(const std::vector<Score>& scores);

}  // namespace denoise::checkpoint
