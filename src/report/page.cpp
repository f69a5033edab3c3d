#include "report/page.h"

#include <spdlog/fmt/fmt.h>

#include "config/yaml_writer.h"
#include "report/markup.h"
#include "report/page_layout.h"
#include "report/slice_viewer.h"
#include "report/tables.h"
#include "report/training_curves.h"

namespace denoise::report {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMetricsNote =
    "PSNR and SSIM are computed against the target with a per-slice data range, and averaged over "
    "the validation slices. Durations include validation.";

std::string render_config(std::string_view title, const RunSummary& run) {
  return render_collapsible(
      title, fmt::format("<pre>{}</pre>\n", escape_html(config::to_yaml(run.settings))));
}

std::string format_subtitle(const RunSummary& run) {
  const config::Settings& settings = run.settings;
  return fmt::format("{} · {} parameters · batch size {} · {} of {} epochs{}", settings.model.name,
                     graph::count_parameters(settings.model.graph), settings.train.batch_size,
                     run.get_epoch_count(), settings.train.epoch_count,
                     run.snapshot ? " · " + run.snapshot->device_name : "");
}

PageContent build_run_content(const RunSummary& run) {
  PageContent content{run.name, format_subtitle(run), render_note("No epoch has completed."), ""};
  if (!run.history.empty()) {
    content.summary_html = render_key_metrics(run);
    if (!run.snapshot) {
      content.summary_html += render_note(
          "report-data.json is missing or stale. Validation slices, throughput and the memory plan "
          "are available after the next epoch.");
    }
    content.details_html = render_section(
        "Curves", render_chart_grid(build_training_charts({&run, 1})) + render_note(kMetricsNote) +
                      render_collapsible("Metrics by epoch", render_epoch_table(run)));
  }
  const std::string settings_html =
      render_settings_table({&run, 1}) + render_config("All settings", run);
  content.details_html += "<div class='columns'>\n" +
                          render_section("Memory", render_memory_plan(run)) +
                          render_section("Settings", settings_html) + "</div>\n";
  return content;
}

std::string render_sweep_section(const SweepSummary& sweep) {
  std::vector<TableRow> rows;
  for (auto& cells : format_sweep_cells(sweep.rows)) rows.push_back({std::move(cells)});
  return render_section(
      sweep.name, render_chart_grid(build_sweep_charts(sweep.rows)) + render_table(rows, "sweep"));
}

PageContent build_comparison_content(std::span<const RunSummary> runs,
                                     std::span<const SweepSummary> sweeps) {
  PageContent content;
  content.title =
      sweeps.empty() ? fmt::format("Comparison of {} runs", runs.size()) : "Batch size sweep";
  for (const SweepSummary& sweep : sweeps) content.summary_html += render_sweep_section(sweep);
  if (runs.empty()) return content;

  std::string legend_html;
  std::string configs_html;
  for (int run_index = 0; run_index < std::ssize(runs); ++run_index) {
    const RunSummary& run = runs[run_index];
    legend_html += fmt::format("<li>{}{}</li>", render_swatch(get_palette_color(run_index)),
                               escape_html(run.name));
    configs_html += render_config("All settings of " + run.name, run);
  }
  const std::string curves_html =
      fmt::format("<ul class='legend'>{}</ul>\n", legend_html) +
      render_chart_grid(build_training_charts(runs)) +
      render_note(fmt::format("Dashed lines are the input PSNR and the planned peak memory. Dotted "
                              "lines mark an optimizer switch. {}",
                              kMetricsNote));
  content.summary_html += render_section("Runs", render_comparison_table(runs));
  content.details_html =
      render_section("Curves", curves_html) +
      render_section("Settings that differ", render_settings_table(runs) + configs_html);
  return content;
}

}  // namespace

void write_page(const fs::path& path, std::span<const RunSummary> runs,
                std::span<const SweepSummary> sweeps) {
  PageContent content = runs.size() == 1 && sweeps.empty() ? build_run_content(runs.front())
                                                           : build_comparison_content(runs, sweeps);
  std::vector<ViewerRun> viewer_runs;
  for (const RunSummary& run : runs) {
    if (!run.snapshot || run.snapshot->slices.empty()) continue;
    viewer_runs.push_back({run.name, fmt::format("after epoch {}", run.snapshot->epoch),
                           run.snapshot->is_hounsfield, run.settings.data.is_paired(),
                           run.snapshot->slices});
  }
  content.viewer_html = render_slice_viewer("Validation slices", viewer_runs);
  write_page_content(path, content);
}

}  // namespace denoise::report
