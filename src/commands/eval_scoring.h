#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "commands/eval_set.h"
#include "evaluation/noise_scores.h"
#include "inference/predictor.h"
#include "report/snapshot.h"

namespace denoise::commands {

/// The results of one model. They do not depend on the batch size or the thread count.
struct ModelScores {
  std::string name;
  std::filesystem::path weights_path;
  std::string domain_shift;
  bool use_flips = false;
  std::vector<evaluation::SliceScores> slices{};  // one per element of EvalSet::slice_indices
  std::optional<int64_t> training_slice_count{};  // empty if the training set is unknown
  evaluation::NoiseSpectra spectra{};
  std::vector<report::EncodedSlice> previews{};
};

/// A slice to display.
struct ExampleSlice {
  size_t score_index = 0;  // in EvalSet::slice_indices
  const char* description = "";
  std::filesystem::path image_path{};  // empty: write no PNG image
};

/// Runs a model on an EvalSet. All outputs are converted with the set's own value maps, so a
/// baseline is scored on the same scale as the evaluated model. Not thread-safe.
class ModelScorer {
 public:
  /// Plans the memory. `inputs` are the set's inputs as resolved for `context`. `window` is in HU
  /// for CT, and otherwise in stored values. The references must outlive the scorer.
  ModelScorer(const ModelContext& context, const inference::InputSequence& inputs,
              const EvalSet& eval_set, const engine::EngineOptions& engine_options,
              std::optional<data::ValueRange> window);

  [[nodiscard]] ModelScores score_slices();

  /// Appends the example to `scores.previews`, and writes its image.
  void add_example(const ExampleSlice& example, ModelScores& scores);

 private:
  const ModelContext* context_;
  const inference::InputSequence* inputs_;
  const EvalSet* eval_set_;
  std::optional<data::ValueRange> window_;
  inference::Predictor predictor_;
};

}  // namespace denoise::commands
