#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <set>
#include <string>

#include "planner/memory_plan.h"
#include "report/event_writer.h"
#include "report/preview_collector.h"
#include "report/run_summary.h"
#include "training/listener.h"

namespace denoise::report {

/// Updates a run's report.html and TensorBoard events. A failure does not stop training: it is
/// logged as a warning, and the update is retried after the next epoch. Not thread-safe.
class ReportWriter : public training::Listener {
 public:
  /// `plan` must outlive this object.
  ReportWriter(const config::Settings& settings, std::string device_name, int64_t images_per_epoch,
               const planner::MemoryPlan& plan);

  /// Writes any pending update, including during stack unwinding.
  ~ReportWriter() override;

  void on_start(const checkpoint::TrainProgress& progress) override;
  void on_step(const training::StepEvent& event) override;
  void on_validation(const training::ValidationEvent& event) override;
  void on_epoch(const checkpoint::TrainProgress& progress) override;

 private:
  using Clock = std::chrono::steady_clock;

  void update_page_if_due();
  void update_page();
  void update_snapshot();
  void write_epoch_events();
  void write_image_event();

  /// Returns false if `update` throws. Logs only the first of consecutive failures of
  /// `output_name`.
  bool try_update(const std::string& output_name, const std::function<void()>& update);

  RunSummary run_;
  std::string device_name_;
  int64_t images_per_epoch_;
  const planner::MemoryPlan* plan_;
  bool is_hounsfield_ = false;

  PreviewCollector preview_collector_;
  bool has_current_previews_ = false;  // the previews are from the epoch `run_.history.back()`
  bool is_page_stale_ = false;
  Clock::time_point next_update_time_;

  std::optional<EventWriter> event_writer_;
  int last_image_epoch_ = 0;
  std::set<std::string> failed_output_names_;
};

}  // namespace denoise::report
