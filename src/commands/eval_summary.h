#pragma once

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "commands/eval_scoring.h"
#include "commands/eval_set.h"
#include "metrics/bootstrap.h"

namespace denoise::commands {

/// A metric as it is reported. docs/evaluation.md specifies the keys.
struct EvalMetric {
  double evaluation::ImageScores::* value;
  std::string label;
  std::string output_key;  // the JSON key and the CSV column
  std::string input_key;   // empty if the metric applies only to outputs
  int decimal_count;
  bool is_computed = true;
};

/// Selects the input or the output of a slice.
using ScoredImage = evaluation::ImageScores evaluation::SliceScores::*;
inline constexpr ScoredImage kInputImage = &evaluation::SliceScores::input;
inline constexpr ScoredImage kOutputImage = &evaluation::SliceScores::output;

/// NaNs if the metric is undefined for all slices.
struct MetricStatistics {
  double mean = NAN;
  double stddev = NAN;
};

/// Excludes nonfinite values and identical pairs. A null `patient` selects all slices.
MetricStatistics compute_metric_statistics(const ModelScores& scores, ScoredImage image,
                                           const EvalMetric& metric,
                                           const EvalPatient* patient = nullptr);

/// The model's output minus the baseline's, over the slices for which both are finite.
struct MetricDifference {
  double mean = NAN;
  std::optional<metrics::ConfidenceInterval> interval;
};

/// The numbers of slices that means exclude.
struct ExclusionCounts {
  int64_t constant_target_count = 0;
  int64_t identical_pair_count = 0;  // without constant targets
  int64_t exact_output_count = 0;    // without identical pairs
};

/// The results of `eval`.
struct EvalSummary {
  const EvalSet* eval_set = nullptr;  // must outlive the summary
  std::optional<data::ValueRange> window;
  std::filesystem::path output_directory{};
  ModelScores model{};
  std::optional<ModelScores> baseline{};

  /// The metrics with targets or those without, including any that require another option.
  [[nodiscard]] std::vector<EvalMetric> list_metrics() const;
  [[nodiscard]] std::vector<EvalMetric> list_computed_metrics() const;

  [[nodiscard]] ExclusionCounts count_exclusions() const;

  /// Requires a baseline.
  [[nodiscard]] MetricDifference compute_difference(const EvalMetric& metric) const;

  /// Why the differences have no confidence intervals; empty if the patients suffice.
  [[nodiscard]] std::string explain_missing_intervals() const;
};

}  // namespace denoise::commands
