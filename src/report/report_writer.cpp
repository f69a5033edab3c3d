#include "report/report_writer.h"

#include <spdlog/spdlog.h>

#include <bit>
#include <utility>

#include "report/page.h"

namespace denoise::report {
namespace {

// The minimum interval between page updates, as a multiple of the duration of the previous update.
// It bounds the overhead for very short epochs.
constexpr int kUpdateIntervalFactor = 20;

constexpr const char* kPageOutputName = "the report";
constexpr const char* kPreviewOutputName = "the report's validation slices";
constexpr const char* kEventOutputName = "the TensorBoard event file";

/// True for epochs 1 to 8, and then for four epochs per doubling.
bool is_image_epoch(unsigned epoch) {
  return epoch < 8 || epoch % (std::bit_floor(epoch) / 4) == 0;
}

}  // namespace

ReportWriter::ReportWriter(const config::Settings& settings, std::string device_name,
                           int64_t images_per_epoch, const planner::MemoryPlan& plan)
    : run_{settings.output_directory.filename(), settings, {}, {}},
      device_name_(std::move(device_name)),
      images_per_epoch_(images_per_epoch),
      plan_(&plan) {}

ReportWriter::~ReportWriter() {
  if (is_page_stale_) update_page();
  if (has_current_previews_ && event_writer_ && last_image_epoch_ != run_.history.back().epoch) {
    try_update(kEventOutputName, [this] { write_image_event(); });
  }
}

void ReportWriter::on_start(const checkpoint::TrainProgress& progress) {
  const std::filesystem::path& run_directory = run_.settings.output_directory;
  run_.history = progress.history;
  run_.best_score = progress.best_score;
  is_hounsfield_ = is_ct_scale(progress.value_range) &&
                   run_.settings.model.graph.get_output_channel_count() != 3;
  try_update(kEventOutputName, [&] { event_writer_.emplace(run_directory, run_.history); });
  const bool is_page_written = try_update(kPageOutputName, [&] {
    run_.snapshot = read_snapshot(run_directory, run_.history);
    if (run_.history.empty()) update_snapshot();
    write_page(run_directory / kPageFile, {&run_, 1});
  });
  if (is_page_written) spdlog::info("Report: {}", (run_directory / kPageFile).string());
}

void ReportWriter::on_step(const training::StepEvent& /*event*/) { update_page_if_due(); }

void ReportWriter::on_validation(const training::ValidationEvent& event) {
  has_current_previews_ = false;
  try_update(kPreviewOutputName, [&] { preview_collector_.add_batch(event); });
}

void ReportWriter::on_epoch(const checkpoint::TrainProgress& progress) {
  run_.history.push_back(progress.history.back());
  run_.best_score = progress.best_score;
  has_current_previews_ = true;
  is_page_stale_ = true;
  write_epoch_events();
  update_page_if_due();
}

void ReportWriter::update_page_if_due() {
  if (is_page_stale_ && Clock::now() >= next_update_time_) update_page();
}

void ReportWriter::update_page() {
  const auto start_time = Clock::now();
  is_page_stale_ = false;
  try_update(kPageOutputName, [this] {
    if (has_current_previews_) {
      update_snapshot();
      write_snapshot(run_.settings.output_directory, *run_.snapshot);
    }
    write_page(run_.settings.output_directory / kPageFile, {&run_, 1});
  });
  const auto end_time = Clock::now();
  next_update_time_ = end_time + kUpdateIntervalFactor * (end_time - start_time);
}

void ReportWriter::update_snapshot() {
  Snapshot& snapshot = run_.snapshot.emplace();
  snapshot.device_name = device_name_;
  snapshot.images_per_epoch = images_per_epoch_;
  snapshot.budget_bytes = plan_->budget_bytes;
  snapshot.memory_items = planner::list_memory_items(*plan_);
  snapshot.is_hounsfield = is_hounsfield_;
  if (run_.history.empty()) return;
  snapshot.epoch = run_.history.back().epoch;
  snapshot.epoch_fingerprint = compute_epoch_fingerprint(run_.history.back());
  snapshot.slices = preview_collector_.encode_slices(is_hounsfield_);
}

void ReportWriter::write_epoch_events() {
  const checkpoint::EpochRecord& record = run_.history.back();
  const bool is_written = try_update(kEventOutputName, [&] {
    if (event_writer_) {
      event_writer_->add_scalars(record);
    } else {
      event_writer_.emplace(run_.settings.output_directory, run_.history);
    }
    if (is_image_epoch(record.epoch)) write_image_event();
  });
  // The file may end in a partial record, which the next EventWriter discards.
  if (!is_written) event_writer_.reset();
}

void ReportWriter::write_image_event() {
  last_image_epoch_ = run_.history.back().epoch;
  event_writer_->add_image(last_image_epoch_,
                           preview_collector_.render_middle_slice(is_hounsfield_));
}

bool ReportWriter::try_update(const std::string& output_name, const std::function<void()>& update) {
  try {
    update();
    failed_output_names_.erase(output_name);
    return true;
  } catch (const std::exception& error) {
    if (failed_output_names_.insert(output_name).second) {
      spdlog::warn("{} could not be updated (training is unaffected): {}", output_name,
                   error.what());
    }
    return false;
  }
}

}  // namespace denoise::report
