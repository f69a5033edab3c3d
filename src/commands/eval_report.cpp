#include "commands/eval_report.h"

#include <algorithm>
#include <utility>

#include "core/format.h"
#include "report/markup.h"
#include "report/page_layout.h"
#include "report/slice_viewer.h"

namespace denoise::commands {
namespace {

using TableRows = std::vector<report::TableRow>;

std::string describe_model(const ModelScores& scores) {
  return scores.weights_path.string() +
         (scores.use_flips ? ", averaged over 8 flips and rotations" : "");
}

std::string describe_data(const EvalSet& eval_set) {
  return fmt::format("{} split of {}, {}{}{}", eval_set.split_name, eval_set.data_path.string(),
                     format_count(std::ssize(eval_set.slice_indices), "slice"),
                     eval_set.patients.empty()
                         ? ""
                         : " of " + format_count(std::ssize(eval_set.patients), "patient"),
                     eval_set.targets ? "" : ", without targets");
}

/// Rows of a name and a value.
TableRows list_eval_settings(const EvalSummary& summary) {
  const EvalSet& eval_set = *summary.eval_set;
  TableRows rows;
  const auto add_row = [&rows](const char* name, const std::string& value) {
    if (!value.empty()) rows.push_back({{name, value}});
  };
  add_row("Model", describe_model(summary.model));
  if (summary.baseline) add_row("Baseline", describe_model(*summary.baseline));
  add_row("Data", describe_data(eval_set));
  if (eval_set.photon_count) {
    add_row("Noise", fmt::format("simulated, {} photons per bin", *eval_set.photon_count));
  }
  add_row("FBP", eval_set.fbp_description);
  add_row("Values", eval_set.value_description);
  if (summary.window) {
    add_row("Window", fmt::format("{} to {} {}", summary.window->low, summary.window->high,
                                  eval_set.find_hu_scale(0) ? "HU" : "in stored values"));
  }
  if (const std::string& domain_shift = summary.model.domain_shift; !domain_shift.empty()) {
    add_row("Domain",
            fmt::format("mismatch ({}), overridden by --allow-domain-shift", domain_shift));
  }
  if (!eval_set.targets) {
    const auto measured_count = std::ranges::count_if(summary.model.slices, [](const auto& slice) {
      return !std::isnan(slice.input.noise_stddev);
    });
    add_row("Noise", fmt::format("measured in flat regions{}, found in {}",
                                 eval_set.find_hu_scale(0) ? " of soft tissue" : "",
                                 format_count(measured_count, "slice")));
    return rows;
  }
  const auto [constant_count, identical_count, exact_count] = summary.count_exclusions();
  add_row("Range", "maximum minus minimum of each target" +
                       (constant_count > 0
                            ? fmt::format("; undefined for {} constant slices", constant_count)
                            : ""));
  if (identical_count > 0) {
    add_row("Excluded", fmt::format("{} pairs whose input equals the target", identical_count));
  }
  if (exact_count > 0) {
    add_row("Exact",
            fmt::format("{} outputs equal the target and have infinite PSNR", exact_count));
  }
  const std::optional<int64_t> overlap_count = summary.model.training_slice_count;
  add_row("Overlap", overlap_count
                         ? fmt::format("{} slices are in the training set", *overlap_count)
                         : "unknown; the model has no fingerprints of its training slices");
  return rows;
}

std::string format_metric_value(const EvalMetric& metric, double value) {
  return std::isnan(value) ? "n/a" : fmt::format("{:.{}f}", value, metric.decimal_count);
}

std::string format_metric_difference(const EvalSummary& summary, const EvalMetric& metric) {
  const auto [mean, interval] = summary.compute_difference(metric);
  if (std::isnan(mean)) return "n/a";
  const auto format_value = [&metric](double value) {
    return fmt::format("{:+.{}f}", value, metric.decimal_count + 1);
  };
  if (!interval) return format_value(mean) + " (no interval)";
  return fmt::format("{} ({} to {})", format_value(mean), format_value(interval->low),
                     format_value(interval->high));
}

TableRows build_mean_table(const EvalSummary& summary) {
  TableRows rows{{{"Mean +- stddev", "Input", "Output"}}};
  if (summary.baseline) {
    rows[0].cells.insert(rows[0].cells.end(), {"Baseline", "Output - baseline (95% CI)"});
  }
  for (const EvalMetric& metric : summary.list_computed_metrics()) {
    const auto format_cell = [&metric](const ModelScores& scores, ScoredImage image) {
      const auto [mean, stddev] = compute_metric_statistics(scores, image, metric);
      return format_metric_value(metric, mean) +
             (std::isnan(mean) ? "" : " +- " + format_metric_value(metric, stddev));
    };
    rows.push_back(
        {{metric.label, metric.input_key.empty() ? "" : format_cell(summary.model, kInputImage),
          format_cell(summary.model, kOutputImage)}});
    if (!summary.baseline) continue;
    rows.back().cells.push_back(format_cell(*summary.baseline, kOutputImage));
    rows.back().cells.push_back(format_metric_difference(summary, metric));
  }
  return rows;
}

std::string render_patient_table(const EvalSummary& summary) {
  if (summary.eval_set->patients.empty()) return "";
  const std::vector<EvalMetric> metrics = summary.list_computed_metrics();
  TableRows rows{{{"Patient", "Slices"}}};
  for (const EvalMetric& metric : metrics) rows[0].cells.push_back(metric.label);
  for (const EvalPatient& patient : summary.eval_set->patients) {
    rows.push_back({{patient.name, std::to_string(patient.score_indices.size())}});
    for (const EvalMetric& metric : metrics) {
      rows.back().cells.push_back(format_metric_value(
          metric, compute_metric_statistics(summary.model, kOutputImage, metric, &patient).mean));
    }
  }
  return report::render_table(rows, "numeric patients") +
         report::render_note(
             "Means of the output. patient-scores.csv also has those of the input.");
}

std::string render_noise_spectra(const EvalSummary& summary) {
  using metrics::NoisePowerSpectrum;
  const EvalSet& eval_set = *summary.eval_set;
  if (std::isnan(summary.model.spectra.input.get_power(0))) {
    return report::render_note("No slice has a flat region of at least 16 x 16 pixels.");
  }
  const std::optional<data::HuScale> hu_scale = eval_set.find_hu_scale(0);
  const double unit_scale = hu_scale ? 1 / hu_scale->value_per_hu
                                     : eval_set.inputs.get_map(0).get_value_map().get_width();
  report::Chart chart{hu_scale ? "Power (HU² pixel²)" : "Power (stored² pixel²)",
                      "cycles per pixel",
                      {},
                      report::Chart::XScale::kLinear};
  const auto add_series = [&](const char* name, const NoisePowerSpectrum& spectrum) {
    report::Series series{name, {}, static_cast<int>(chart.series.size())};
    for (int bin_index = 1; bin_index < NoisePowerSpectrum::kBinCount; ++bin_index) {
      series.points.push_back({static_cast<double>(bin_index) / NoisePowerSpectrum::kTransformSize,
                               unit_scale * unit_scale * spectrum.get_power(bin_index)});
    }
    chart.series.push_back(std::move(series));
  };
  add_series("Input", summary.model.spectra.input);
  add_series("Output", summary.model.spectra.output);
  if (summary.baseline) add_series("Baseline", summary.baseline->spectra.output);
  report::Chart logarithmic_chart = chart;
  logarithmic_chart.title += ", logarithmic";
  logarithmic_chart.y_scale = report::Chart::YScale::kLogarithmic;
  return report::render_chart_grid({chart, logarithmic_chart}) +
         report::render_note(fmt::format(
             "The radial average over the flat regions of the input{}. {}",
             hu_scale ? "'s soft tissue" : "",
             eval_set.targets ? "The noise is the difference from the target."
                              : "Without a target, any texture in them counts as noise."));
}

std::string render_example_viewer(const EvalSummary& summary) {
  const EvalSet& eval_set = *summary.eval_set;
  const bool is_hounsfield = eval_set.find_hu_scale(0).has_value();
  std::vector<report::ViewerRun> runs{
      {summary.model.name, "", is_hounsfield, !eval_set.is_lodopab(), summary.model.previews}};
  if (summary.baseline) {
    runs.push_back({"Baseline " + summary.baseline->name, "", is_hounsfield, !eval_set.is_lodopab(),
                    summary.baseline->previews});
  }
  return report::render_slice_viewer("Slices", runs);
}

}  // namespace

std::string format_summary_text(const EvalSummary& summary) {
  TableRows settings = list_eval_settings(summary);
  settings.push_back({{"Saved", summary.output_directory.string()}});
  std::string text;
  for (const report::TableRow& row : settings) {
    text += fmt::format("{:<9}{}\n", row.cells[0], row.cells[1]);
  }
  text += '\n';
  for (const report::TableRow& row : build_mean_table(summary)) {
    text += fmt::format("{:<22}{:>18}{:>20}", row.cells[0], row.cells[1], row.cells[2]);
    if (summary.baseline) text += fmt::format("{:>20}   {}", row.cells[3], row.cells[4]);
    text += '\n';
  }
  if (const std::string reason = summary.explain_missing_intervals();
      summary.baseline && !reason.empty()) {
    text += fmt::format("\nThere is {}.\n", reason);
  }
  return text;
}

void write_summary_page(const std::filesystem::path& path, const EvalSummary& summary) {
  std::string scores_html = report::render_table(build_mean_table(summary), "numeric");
  if (summary.baseline) {
    const std::string reason = summary.explain_missing_intervals();
    scores_html += report::render_note(
        reason.empty() ? "The confidence intervals are from resampling the patients."
                       : fmt::format("There is {}.", reason));
  }
  TableRows settings = list_eval_settings(summary);
  settings.insert(settings.begin(), report::TableRow{{"Setting", "Value"}});
  report::write_page_content(
      path, {.title = "Evaluation of " + summary.model.name,
             .subtitle = describe_data(*summary.eval_set),
             .summary_html = report::render_section("Scores", scores_html),
             .details_html =
                 report::render_section("Noise power spectrum", render_noise_spectra(summary)) +
                 report::render_section("Patients", render_patient_table(summary)) +
                 report::render_section("Settings", report::render_table(settings, "settings")),
             .viewer_html = render_example_viewer(summary)});
}

}  // namespace denoise::commands
