#include "report/training_curves.h"

#include <algorithm>
#include <functional>

namespace denoise::report {
namespace {

using checkpoint::EpochRecord;
using MetricGetter = std::function<double(const EpochRecord&)>;

std::vector<Point> list_metric_points(const RunSummary& run, const MetricGetter& get_metric) {
  std::vector<Point> points;
  points.reserve(run.history.size());
  for (const EpochRecord& record : run.history) {
    points.push_back({static_cast<double>(record.epoch), get_metric(record)});
  }
  return points;
}

/// Returns images per second, or no points without a snapshot, which stores the images per epoch.
std::vector<Point> list_throughput_points(const RunSummary& run) {
  if (!run.snapshot) return {};
  EpochRecord previous_record;
  return list_metric_points(run, [&](const EpochRecord& record) {
    // The history may have gaps, and the last batch of an epoch may be partial.
    const int64_t steps_per_epoch = (record.step_count - previous_record.step_count) /
                                    std::max(record.epoch - previous_record.epoch, 1);
    const int64_t image_count =
        std::min(steps_per_epoch * run.settings.train.batch_size, run.snapshot->images_per_epoch);
    previous_record = record;
    return static_cast<double>(image_count) / record.duration_seconds;
  });
}

std::vector<Marker> list_optimizer_switches(std::span<const RunSummary> runs) {
  std::vector<Marker> markers;
  for (int run_index = 0; run_index < std::ssize(runs); ++run_index) {
    const std::vector<EpochRecord>& history = runs[run_index].history;
    for (size_t i = 1; i < history.size(); ++i) {
      const optim::OptimizerType optimizer = history[i].hyperparameters.optimizer;
      if (optimizer == history[i - 1].hyperparameters.optimizer) continue;
      const char* label = optimizer == optim::OptimizerType::kSgd ? "to SGD" : "to Adam";
      markers.push_back({history[i].epoch - 0.5, runs.size() == 1 ? label : "", run_index});
    }
  }
  return markers;
}

Chart create_epoch_chart(std::span<const RunSummary> runs, const char* title,
                         Chart::YScale y_scale) {
  return {title, "epoch", {}, Chart::XScale::kInteger, y_scale, list_optimizer_switches(runs)};
}

Chart build_metric_chart(std::span<const RunSummary> runs, const char* title, Chart::YScale y_scale,
                         const MetricGetter& get_metric) {
  Chart chart = create_epoch_chart(runs, title, y_scale);
  for (int run_index = 0; run_index < std::ssize(runs); ++run_index) {
    chart.series.push_back({"", list_metric_points(runs[run_index], get_metric), run_index});
  }
  return chart;
}

/// Adds a dashed series for each run. The legend names are shown only for a single run.
void add_reference_series(Chart& chart, std::span<const RunSummary> runs, const char* primary_name,
                          const char* reference_name, const MetricGetter& get_metric) {
  const bool is_single_run = runs.size() == 1;
  if (is_single_run) chart.series.front().name = primary_name;
  for (int run_index = 0; run_index < std::ssize(runs); ++run_index) {
    chart.series.push_back({.name = is_single_run ? reference_name : "",
                            .points = list_metric_points(runs[run_index], get_metric),
                            .color_index = is_single_run ? 1 : run_index,
                            .is_dashed = true});
  }
}

MetricGetter create_gib_getter(Bytes EpochRecord::* field) {
  return [field](const EpochRecord& record) { return static_cast<double>(record.*field) / kGiB; };
}

}  // namespace

std::vector<Chart> build_training_charts(std::span<const RunSummary> runs) {
  using enum Chart::YScale;
  Chart psnr_chart =
      build_metric_chart(runs, "Validation PSNR (dB)", kLinear, &EpochRecord::val_psnr);
  add_reference_series(psnr_chart, runs, "output", "input", &EpochRecord::input_psnr);

  Chart throughput_chart = create_epoch_chart(runs, "Images per second", kLinearFromZero);
  for (int run_index = 0; run_index < std::ssize(runs); ++run_index) {
    throughput_chart.series.push_back({"", list_throughput_points(runs[run_index]), run_index});
  }

  Chart memory_chart = build_metric_chart(runs, "Peak memory (GiB)", kLinearFromZero,
                                          create_gib_getter(&EpochRecord::peak_bytes));
  add_reference_series(memory_chart, runs, "measured", "planned",
                       create_gib_getter(&EpochRecord::planned_peak_bytes));

  const auto get_learning_rate = [](const EpochRecord& record) {
    return record.hyperparameters.learning_rate;
  };
  return {psnr_chart,
          build_metric_chart(runs, "Training loss", kLogarithmic, &EpochRecord::train_loss),
          build_metric_chart(runs, "Validation SSIM", kLinear, &EpochRecord::val_ssim),
          build_metric_chart(runs, "Learning rate", kLogarithmic, get_learning_rate),
          throughput_chart,
          memory_chart};
}

}  // namespace denoise::report
