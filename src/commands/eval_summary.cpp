#include "commands/eval_summary.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace denoise::commands {
namespace {

using evaluation::ImageScores;
using evaluation::SliceScores;

/// NaN for an identical pair, whose PSNR would dominate a mean.
double get_included_value(const SliceScores& slice, ScoredImage image, const EvalMetric& metric) {
  return slice.is_identical_pair() ? NAN : (slice.*image).*metric.value;
}

/// Enough decimals to resolve 1/10000 of the stored range, and at least one.
int count_stored_decimals(const EvalSet& eval_set) {
  const double width = eval_set.inputs.get_map(0).get_value_map().get_width();
  return std::max(1, static_cast<int>(std::ceil(4 - std::log10(width))));
}

}  // namespace

MetricStatistics compute_metric_statistics(const ModelScores& scores, ScoredImage image,
                                           const EvalMetric& metric, const EvalPatient* patient) {
  std::vector<double> values(patient != nullptr ? patient->score_indices.size()
                                                : scores.slices.size());
  for (size_t index = 0; index < values.size(); ++index) {
    const size_t score_index = patient != nullptr ? patient->score_indices[index] : index;
    values[index] = get_included_value(scores.slices[score_index], image, metric);
  }
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  if (values.empty()) return {};
  const auto value_count = static_cast<double>(values.size());
  double mean = 0;
  for (const double value : values) mean += value / value_count;
  double variance = 0;
  for (const double value : values) variance += std::pow(value - mean, 2) / value_count;
  return {mean, std::sqrt(variance)};
}

std::vector<EvalMetric> EvalSummary::list_metrics() const {
  const int stored_decimal_count = count_stored_decimals(*eval_set);
  if (!eval_set->targets) {
    return {
        {&ImageScores::noise_stddev, "Noise (stored)", "noise_std_output", "noise_std_input",
         stored_decimal_count},
        {&ImageScores::bias, "Bias (stored)", "bias", "", stored_decimal_count},
        {&ImageScores::flat_bias, "Bias, flat (stored)", "bias_flat", "", stored_decimal_count}};
  }
  const std::string unit = eval_set->is_hounsfield ? " (HU)" : " (stored)";
  const std::string key_suffix = eval_set->is_hounsfield ? "_hu" : "";
  const int error_decimal_count = eval_set->is_hounsfield ? 1 : stored_decimal_count;
  std::vector<EvalMetric> metrics{
      {&ImageScores::psnr, "PSNR (dB)", "psnr", "", 2},
      {&ImageScores::ssim, "SSIM", "ssim", "", 4},
      {&ImageScores::unit_range_psnr, "PSNR, range 1 (dB)", "psnr_range_1", "", 2},
      {&ImageScores::unit_range_ssim, "SSIM, range 1", "ssim_range_1", "", 4},
      {&ImageScores::rmse, "RMS error" + unit, "rmse" + key_suffix, "", error_decimal_count},
      {&ImageScores::mean_error, "Mean error" + unit, "mean_error" + key_suffix, "",
       error_decimal_count},
      {&ImageScores::window_psnr, "PSNR, window (dB)", "psnr_window", "", 2, window.has_value()},
      {&ImageScores::window_ssim, "SSIM, window", "ssim_window", "", 4, window.has_value()},
      {&ImageScores::vif, "VIF, ldct-benchmark", "vif", "", 4},
      {&ImageScores::target_reference_vif, "VIF, target reference", "vif_target_reference", "", 4}};
  for (EvalMetric& metric : metrics) metric.input_key = "input_" + metric.output_key;
  return metrics;
}

std::vector<EvalMetric> EvalSummary::list_computed_metrics() const {
  std::vector<EvalMetric> metrics = list_metrics();
  std::erase_if(metrics, [](const EvalMetric& metric) { return !metric.is_computed; });
  return metrics;
}

ExclusionCounts EvalSummary::count_exclusions() const {
  ExclusionCounts counts;
  for (const SliceScores& slice : model.slices) {
    if (slice.has_constant_target) {
      ++counts.constant_target_count;
    } else if (slice.is_identical_pair()) {
      ++counts.identical_pair_count;
    } else if (std::isinf(slice.output.psnr)) {
      ++counts.exact_output_count;
    }
  }
  return counts;
}

MetricDifference EvalSummary::compute_difference(const EvalMetric& metric) const {
  const auto add_slice = [&](size_t score_index, metrics::Cluster& cluster) {
    const double difference =
        get_included_value(model.slices[score_index], kOutputImage, metric) -
        get_included_value(baseline->slices[score_index], kOutputImage, metric);
    if (!std::isfinite(difference)) return;
    cluster.sum += difference;
    ++cluster.observation_count;
  };
  metrics::Cluster total;
  for (size_t index = 0; index < model.slices.size(); ++index) add_slice(index, total);
  if (total.observation_count == 0) return {};
  std::vector<metrics::Cluster> clusters;
  for (const EvalPatient& patient : eval_set->patients) {
    metrics::Cluster cluster;
    for (const size_t score_index : patient.score_indices) add_slice(score_index, cluster);
    if (cluster.observation_count > 0) clusters.push_back(cluster);
  }
  return {total.sum / static_cast<double>(total.observation_count),
          metrics::compute_confidence_interval(clusters)};
}

std::string EvalSummary::explain_missing_intervals() const {
  const int64_t patient_count = std::ssize(eval_set->patients);
  if (patient_count >= metrics::kMinClusterCount) return "";
  if (patient_count > 0) {
    return fmt::format("no confidence interval: too few patients ({}), expected at least {}",
                       patient_count, metrics::kMinClusterCount);
  }
  return fmt::format("no confidence interval: the patients are unknown; list them in {}",
                     eval_set->is_lodopab() ? "patient_ids_rand_SPLIT.csv" : "`data.patients`");
}

}  // namespace denoise::commands
