#include "checkpoint/best_epoch.h"

#include <cmath>
#include <tuple>

namespace denoise::checkpoint {
namespace {

bool is_inherited(const EpochRecord& record, const TrainProgress& progress) {
  return progress.parent && record.epoch <= progress.parent->epoch_count;
}

}  // namespace

std::optional<Score> get_current_score(const TrainProgress& progress) {
  const auto is_current = [&position = progress.position](const Score& score) {
    return score.epoch_count == position.epoch_count && score.batch_count == position.batch_count;
  };
  if (progress.initial_score && is_current(*progress.initial_score)) return progress.initial_score;
  if (progress.history.empty() || is_inherited(progress.history.back(), progress)) {
    return std::nullopt;
  }
  const Score latest_score = progress.history.back().get_score();
  return is_current(latest_score) ? std::optional(latest_score) : std::nullopt;
}

std::vector<Score> list_candidate_scores(const TrainProgress& progress) {
  std::vector<Score> scores;
  if (progress.initial_score) scores.push_back(*progress.initial_score);
  if (progress.best_score) scores.push_back(*progress.best_score);
  for (const EpochRecord& record : progress.history) {
    if (!is_inherited(record, progress)) scores.push_back(record.get_score());
  }
  return scores;
}

std::optional<Score> find_best_epoch(const std::vector<Score>& scores) {
  const auto get_sort_key = [](const Score& score) {
    return std::tuple(score.val_psnr, -score.epoch_count, -score.batch_count);
  };
  std::optional<Score> best_score;
  for (const Score& score : scores) {
    if (!std::isfinite(score.val_psnr)) continue;
    if (!best_score || get_sort_key(score) > get_sort_key(*best_score)) best_score = score;
  }
  return best_score;
}

}  // namespace denoise::checkpoint
