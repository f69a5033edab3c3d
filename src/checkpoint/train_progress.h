#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/training_domain.h"
#include "core/bytes.h"
#include "data/options.h"
#include "optim/image_statistics.h"
#include "optim/lr_scheduler.h"

namespace denoise::checkpoint {

/// The validation result of the weights at one position of a run, on that run's validation data.
/// PSNR values are in dB.
struct Score {
  int epoch_count = 0;  // as in optim::TrainPosition
  int64_t batch_count = 0;
  bool is_initial = false;  // of `model.weights`, or of a branch's starting checkpoint
  double val_psnr = 0;
  double val_ssim = 0;
  double input_psnr = 0;

  /// Whether `val_psnr` is below `input_psnr`, or is NaN.
  [[nodiscard]] bool is_worse_than_input() const;
};

/// One line of metrics.jsonl.
struct EpochRecord {
  int epoch = 0;                               // 1-based
  int64_t step_count = 0;                      // since the start of the run
  optim::StepHyperparameters hyperparameters;  // of the epoch's last step
  double train_loss = 0;
  double val_psnr = 0;
  double val_ssim = 0;
  double input_psnr = 0;
  double duration_seconds = 0;
  double data_wait_seconds = 0;
  Bytes peak_bytes = 0;
  Bytes planned_peak_bytes = 0;

  [[nodiscard]] Score get_score() const;
};

/// The checkpoint that a run branched from.
struct ParentCheckpoint {
  std::filesystem::path directory;
  std::string weights_checksum;
  int epoch_count = 0;  // completed at the branch point
};

/// The persistent state of a run, excluding its settings and tensors.
struct TrainProgress {
  optim::TrainPosition position;
  optim::SchedulerState scheduler_state;
  EpochRecord current_epoch;           // hyperparameters and durations of the incomplete epoch
  std::vector<EpochRecord> history;    // lacks early epochs outside the run directory
  std::optional<Score> initial_score;  // of `model.weights` or a branch's starting checkpoint
  std::optional<Score> best_score;     // the latest result of find_best_epoch()
  optim::ImageStatistics statistics;
  TrainingDomain domain;
  data::SelectionVersion selection_version = data::SelectionVersion::kV2;
  std::string data_fingerprint;
  std::string value_range;         // resolved `data.values` of the inputs, such as "hu" or "0..255"
  std::string slice_fingerprints;  // serialized hashes of the training targets, parents' included
  std::string hashed_data_fingerprint;  // latest `data_fingerprint` in `slice_fingerprints`
  std::string imported_checksum;        // of `model.weights`; empty if that is unset
  std::optional<ParentCheckpoint> parent;

  /// Whether `slice_fingerprints` covers the current training data.
  [[nodiscard]] bool has_slice_fingerprints() const {
    return hashed_data_fingerprint == data_fingerprint;
  }
};

}  // namespace denoise::checkpoint
