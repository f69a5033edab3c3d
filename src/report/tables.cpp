#include "report/tables.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>

#include "config/keys.h"
#include "config/layers.h"
#include "config/load.h"
#include "config/reference.h"
#include "platform/progress_bar.h"
#include "report/chart.h"
#include "report/markup.h"

namespace denoise::report {
namespace {

using checkpoint::EpochRecord;

struct KeyMetric {
  const char* name;
  std::string value;
  std::string note;
};

std::string describe_best_epoch(const std::optional<checkpoint::Score>& best_score) {
  if (!best_score) return "no finite PSNR";
  if (best_score->is_initial) return "initial weights";
  return fmt::format("after epoch {}", best_score->epoch_count);
}

std::array<KeyMetric, 5> list_key_metrics(const RunSummary& run) {
  const checkpoint::Score score = run.best_score.value_or(checkpoint::Score{});
  const auto format_score = [&run](const char* format, double value) {
    return run.best_score ? fmt::format(fmt::runtime(format), value) : "none";
  };
  const double duration_seconds = run.compute_duration_seconds();
  const double mean_epoch_seconds = duration_seconds / static_cast<double>(run.history.size());
  const Bytes planned_peak_bytes =
      std::ranges::max(run.history, {}, &EpochRecord::planned_peak_bytes).planned_peak_bytes;
  return {{{"Best PSNR", format_score("{:.2f} dB", score.val_psnr),
            describe_best_epoch(run.best_score)},
           {"Gain", format_score("{:+.2f} dB", score.val_psnr - score.input_psnr),
            format_score("input PSNR {:.2f} dB", score.input_psnr)},
           {"SSIM", format_score("{:.4f}", score.val_ssim), "at the best PSNR"},
           {"Time", platform::format_duration(duration_seconds),
            fmt::format("{:.1f} s per epoch", mean_epoch_seconds)},
           {"Peak memory", format_bytes(run.compute_peak_bytes()),
            format_bytes(planned_peak_bytes) + " planned"}}};
}

std::string render_bar_segment(Bytes size_bytes, Bytes full_scale_bytes, std::string_view color) {
  return fmt::format("<i style='width:{:.2f}%;background:{}'></i>",
                     100 * static_cast<double>(size_bytes) / static_cast<double>(full_scale_bytes),
                     color);
}

std::string render_bar(const char* label, Bytes total_bytes, const std::string& segments_html) {
  return fmt::format("<span>{}</span><div class='bar'>{}</div><b>{}</b>\n", label, segments_html,
                     format_bytes(total_bytes));
}

std::string format_setting(const config::Key& key, const config::Settings& settings) {
  if (key.domain.type != config::ValueDomain::Type::kLayers) {
    return config::format_value(key.get_value(settings));
  }
  if (settings.model.name != config::kCustomNetwork) return "null";
  return fmt::format("{} layers, {} parameters", settings.model.graph.size() - 1,
                     graph::count_parameters(settings.model.graph));
}

}  // namespace

std::string render_key_metrics(const RunSummary& run) {
  std::string html = "<dl class='key-metrics'>\n";
  for (const KeyMetric& metric : list_key_metrics(run)) {
    html += fmt::format("<div><dt>{}</dt><dd>{}</dd><dd>{}</dd></div>\n", metric.name, metric.value,
                        metric.note);
  }
  return html + "</dl>\n";
}

std::string render_comparison_table(std::span<const RunSummary> runs) {
  std::vector<TableRow> rows{{{"Run", "Epochs"}}};
  for (int run_index = 0; run_index < std::ssize(runs); ++run_index) {
    const RunSummary& run = runs[run_index];
    const std::string epoch_progress_text =
        fmt::format("{} of {}", run.get_epoch_count(), run.settings.train.epoch_count);
    rows.push_back({{run.name, epoch_progress_text}, get_palette_color(run_index)});
    if (run.history.empty()) continue;
    std::vector<std::string>& header_cells = rows.front().cells;
    std::vector<std::string>& cells = rows.back().cells;
    for (const KeyMetric& metric : list_key_metrics(run)) {
      cells.push_back(metric.value);
      if (header_cells.size() < cells.size()) header_cells.emplace_back(metric.name);
    }
  }
  return render_table(rows, "numeric");
}

std::string render_memory_plan(const RunSummary& run) {
  if (!run.snapshot || run.snapshot->memory_items.empty()) return "";
  std::vector<planner::MemoryItem> items = run.snapshot->memory_items;
  std::erase_if(items, [](const planner::MemoryItem& item) { return item.size_bytes == 0; });
  std::ranges::stable_sort(items, std::greater{}, &planner::MemoryItem::size_bytes);
  Bytes planned_bytes = 0;
  for (const planner::MemoryItem& item : items) planned_bytes += item.size_bytes;
  // Only the snapshot's epoch is comparable, because a resumed run may have a different plan.
  const auto record = std::ranges::find(run.history, run.snapshot->epoch, &EpochRecord::epoch);
  const Bytes measured_bytes = record == run.history.end() ? 0 : record->peak_bytes;
  const Bytes full_scale_bytes = std::max(planned_bytes, measured_bytes);

  std::string segments_html;
  std::vector<TableRow> rows{{{"Component", "Planned"}}};
  for (int item_index = 0; item_index < std::ssize(items); ++item_index) {
    const auto& [name, size_bytes, note] = items[item_index];
    const std::string color = get_palette_color(item_index);
    const std::string label = note.empty() ? name : fmt::format("{} ({})", name, note);
    segments_html += render_bar_segment(size_bytes, full_scale_bytes, color);
    rows.push_back({{label, format_bytes(size_bytes)}, color});
  }
  std::string bars_html = render_bar("Planned", planned_bytes, segments_html);
  if (measured_bytes > 0) {
    bars_html += render_bar("Measured", measured_bytes,
                            render_bar_segment(measured_bytes, full_scale_bytes, "#55606c"));
  }
  return fmt::format(
      "<div class='bars'>\n{}</div>\n<p class='note'>Device: {}. Memory budget: {}.</p>\n{}",
      bars_html, escape_html(run.snapshot->device_name), format_bytes(run.snapshot->budget_bytes),
      render_table(rows, "memory-items"));
}

std::string render_epoch_table(const RunSummary& run) {
  constexpr int64_t kMaxRowCount = 100;
  const int64_t epoch_stride = ceil_div(std::ssize(run.history), kMaxRowCount);
  std::vector<TableRow> rows{{{"Epoch", "Optimizer", "Learning rate", "Loss", "PSNR (dB)", "SSIM",
                               "Duration (s)", "Data wait (s)", "Peak memory"}}};
  for (const EpochRecord& record : run.history) {
    const bool is_best = run.best_score && !run.best_score->is_initial &&
                         run.best_score->epoch_count == record.epoch;
    const bool is_last = &record == &run.history.back();
    if (record.epoch % epoch_stride != 0 && !is_best && !is_last) continue;
    rows.push_back(
        {{fmt::format("{}{}", record.epoch, is_best ? " (best)" : ""),
          optim::to_string(record.hyperparameters.optimizer),
          fmt::format("{:.1e}", record.hyperparameters.learning_rate),
          fmt::format("{:.3e}", record.train_loss), fmt::format("{:.2f}", record.val_psnr),
          fmt::format("{:.4f}", record.val_ssim), fmt::format("{:.1f}", record.duration_seconds),
          fmt::format("{:.1f}", record.data_wait_seconds), format_bytes(record.peak_bytes)}});
  }
  return render_table(rows, "numeric");
}

std::string render_settings_table(std::span<const RunSummary> runs) {
  const bool is_single_run = runs.size() == 1;
  const config::Settings default_settings = config::load_settings({});
  std::vector<const config::Settings*> settings_by_column;
  std::vector<TableRow> rows{{{"Key"}}};
  for (const RunSummary& run : runs) {
    settings_by_column.push_back(&run.settings);
    rows.front().cells.push_back(is_single_run ? "This run" : run.name);
  }
  if (is_single_run) {
    settings_by_column.push_back(&default_settings);
    rows.front().cells.emplace_back("Default");
  }
  for (const config::Key& key : config::get_keys()) {
    const auto differs_from_first = [&](const config::Settings* settings) {
      return key.get_value(*settings) != key.get_value(*settings_by_column.front());
    };
    if (key.name == "output" || std::ranges::none_of(settings_by_column, differs_from_first)) {
      continue;
    }
    TableRow row{{key.name}};
    for (const RunSummary& run : runs) row.cells.push_back(format_setting(key, run.settings));
    if (is_single_run) row.cells.push_back(config::format_value(config::get_default_value(key)));
    // Omit `model.layers` if all columns are presets, because `model.name` shows the difference.
    if (std::ranges::count(row.cells, "null") < std::ssize(settings_by_column)) {
      rows.push_back(std::move(row));
    }
  }
  return rows.size() > 1 ? render_table(rows, "settings") : "";
}

}  // namespace denoise::report
