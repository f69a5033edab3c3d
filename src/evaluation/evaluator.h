#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/extent.h"
#include "evaluation/scores.h"

namespace denoise::data {
class FingerprintSet;
}

namespace denoise::evaluation {

enum class MetricSet : uint8_t {
  kValidation,  // input PSNR, output PSNR and output SSIM: one SSIM pass per slice
  kAll,         // PSNR, SSIM and the errors of both images: four SSIM passes per slice
};

struct EvaluatorOptions {
  MetricSet metric_set = MetricSet::kAll;
  double error_scale = 1;  // converts errors from normalized values to the reported unit
  const data::FingerprintSet* training_fingerprints = nullptr;  // optional; outlives the Evaluator
};

/// Slices of one extent, at least 7 x 7, in normalized values. Each span is a contiguous
/// [slice_count, channel_count, height, width] array.
struct ImageBatch {
  Extent extent;
  std::span<const float> inputs;
  std::span<const float> outputs;
  std::span<const float> targets;
  int channel_count = 1;
};

/// Sets the metrics of `options.metric_set` and the flags of `scores`. Requires a target of at
/// least 7 x 7 pixels. Thread-safe.
void score_slice(const SliceImages& images, const EvaluatorOptions& options, SliceScores& scores);

/// Calls score_slice for batches of slices.
/// Results do not depend on the batch size or the thread count. Not thread-safe.
class Evaluator {
 public:
  explicit Evaluator(const EvaluatorOptions& options) : options_(options) {}

  /// Scores the slices on all threads and appends the results. Retains no reference to `batch`.
  void add_batch(const ImageBatch& batch);

  /// One entry per slice, in the order of addition.
  [[nodiscard]] const std::vector<SliceScores>& get_scores() const { return scores_; }

 private:
  EvaluatorOptions options_;
  std::vector<SliceScores> scores_;
};

}  // namespace denoise::evaluation
