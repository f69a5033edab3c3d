#include "commands/eval_export.h"

#include <spdlog/fmt/fmt.h>

#include <nlohmann/json.hpp>

#include "core/utf8.h"
#include "report/markup.h"

namespace denoise::commands {
namespace {

using OrderedJson = nlohmann::ordered_json;

/// The value of the JSON key `range`; its wording is fixed.
constexpr const char* kDataRangeDescription = "each ground truth's maximum less its minimum";

/// One metric of one image of each slice.
struct ScoreColumn {
  std::string key;
  const ModelScores* scores;
  ScoredImage image;
  EvalMetric metric;

  [[nodiscard]] MetricStatistics compute_statistics(const EvalPatient* patient = nullptr) const {
    return compute_metric_statistics(*scores, image, metric, patient);
  }
};

std::vector<ScoreColumn> list_score_columns(const EvalSummary& summary,
                                            const std::vector<EvalMetric>& metrics) {
  std::vector<ScoreColumn> columns;
  columns.reserve(3 * metrics.size());
  for (const EvalMetric& metric : metrics) {
    columns.push_back({metric.output_key, &summary.model, kOutputImage, metric});
  }
  for (const EvalMetric& metric : metrics) {
    if (metric.input_key.empty()) continue;
    columns.push_back({metric.input_key, &summary.model, kInputImage, metric});
  }
  if (!summary.baseline) return columns;
  for (const EvalMetric& metric : metrics) {
    columns.push_back({"baseline_" + metric.output_key, &*summary.baseline, kOutputImage, metric});
  }
  return columns;
}

/// Returns null for an empty string. JSON must be UTF-8, so any other text is decoded as Latin-1.
OrderedJson encode_json_text(const std::string& text) {
  if (text.empty()) return nullptr;
  return is_utf8(text) ? text : convert_latin1_to_utf8(text);
}

template <typename T>
OrderedJson encode_optional(const std::optional<T>& value) {
  return value ? OrderedJson(*value) : OrderedJson();
}

void add_model_keys(const ModelScores& scores, const std::string& key_prefix, OrderedJson& object) {
  object[key_prefix + "weights"] = encode_json_text(scores.weights_path);
  object[key_prefix + "flips"] = scores.use_flips;
  object[key_prefix + "domain_shift"] = encode_json_text(scores.domain_shift);
  object[key_prefix + "training_overlap"] = encode_optional(scores.training_slice_count);
}

OrderedJson encode_differences(const EvalSummary& summary) {
  OrderedJson object;
  for (const EvalMetric& metric : summary.list_metrics()) {
    const auto [mean, interval] = summary.compute_difference(metric);
    object[metric.output_key] = {{"mean", mean},
                                 {"ci_low", interval ? interval->low : NAN},
                                 {"ci_high", interval ? interval->high : NAN}};
  }
  return object;
}

std::string format_csv_keys(const std::vector<ScoreColumn>& columns) {
  std::string text;
  for (const ScoreColumn& column : columns) text += "," + column.key;
  return text;
}

}  // namespace

// nlohmann/json writes NaN as null.
std::string format_summary_json(const EvalSummary& summary) {
  const EvalSet& eval_set = *summary.eval_set;
  const std::vector<ScoreColumn> columns = list_score_columns(summary, summary.list_metrics());
  OrderedJson object;
  for (const ScoreColumn& column : columns) {
    const auto [mean, stddev] = column.compute_statistics();
    object[column.key] = mean;
    object[column.key + "_std"] = stddev;
  }
  const ExclusionCounts counts = summary.count_exclusions();
  object["slices"] = eval_set.slice_indices.size();
  object["constant_slices"] = counts.constant_target_count;
  object["identical_slices"] = counts.identical_pair_count;
  object["exact_slices"] = counts.exact_output_count;
  object["part"] = eval_set.split_name;
  object["data"] = encode_json_text(eval_set.data_path);
  object["drawn_photons"] = encode_optional(eval_set.photon_count);
  object["fbp"] = encode_json_text(eval_set.fbp_description);
  object["values"] = encode_json_text(eval_set.value_description);
  object["range"] = kDataRangeDescription;
  object["window"] = encode_json_text(summary.window ? data::to_string(*summary.window) : "");
  object["output"] = encode_json_text(summary.output_directory);
  add_model_keys(summary.model, "", object);
  if (summary.baseline) {
    add_model_keys(*summary.baseline, "baseline_", object);
    object["difference"] = encode_differences(summary);
    object["difference_warning"] = encode_json_text(summary.explain_missing_intervals());
  }
  object["patients"] = OrderedJson::array();
  for (const EvalPatient& patient : eval_set.patients) {
    OrderedJson row{{"patient", encode_json_text(patient.name)},
                    {"slices", patient.score_indices.size()}};
    for (const ScoreColumn& column : columns) {
      row[column.key] = column.compute_statistics(&patient).mean;
    }
    object["patients"].push_back(std::move(row));
  }
  return object.dump(-1, ' ', false, OrderedJson::error_handler_t::replace) + "\n";
}

std::string format_slice_csv(const EvalSummary& summary) {
  const EvalSet& eval_set = *summary.eval_set;
  const auto columns = list_score_columns(summary, summary.list_computed_metrics());
  std::vector<std::string_view> patient_names(eval_set.slice_indices.size());
  for (const EvalPatient& patient : eval_set.patients) {
    for (const size_t score_index : patient.score_indices)
      patient_names[score_index] = patient.name;
  }
  std::string text = "slice" + format_csv_keys(columns) + ",trained_on,source,patient\n";
  for (size_t index = 0; index < eval_set.slice_indices.size(); ++index) {
    const int64_t slice_index = eval_set.slice_indices[index];
    text += std::to_string(slice_index);
    for (const ScoreColumn& column : columns) {
      text +=
          fmt::format(",{:.8g}", (column.scores->slices[index].*column.image).*column.metric.value);
    }
    const int is_training_slice = summary.model.slices[index].is_training_slice ? 1 : 0;
    text += fmt::format(
        ",{},{},{}\n", summary.model.training_slice_count ? std::to_string(is_training_slice) : "",
        report::quote_csv_cell(eval_set.inputs.get_reader().describe_slice(slice_index)),
        report::quote_csv_cell(patient_names[index]));
  }
  return text;
}

std::string format_patient_csv(const EvalSummary& summary) {
  const auto columns = list_score_columns(summary, summary.list_computed_metrics());
  std::string text = "patient,slices" + format_csv_keys(columns) + "\n";
  for (const EvalPatient& patient : summary.eval_set->patients) {
    text +=
        fmt::format("{},{}", report::quote_csv_cell(patient.name), patient.score_indices.size());
    for (const ScoreColumn& column : columns) {
      text += fmt::format(",{:.8g}", column.compute_statistics(&patient).mean);
    }
    text += '\n';
  }
  return text;
}

}  // namespace denoise::commands
