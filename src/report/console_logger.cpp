#include "report/console_logger.h"

#include <spdlog/spdlog.h>

namespace denoise::report {

void ConsoleLogger::on_step(const training::StepEvent& event) {
  if (!training_bar_) {
    training_bar_.emplace(fmt::format("Epoch {}/{}", event.epoch, epoch_count_),
                          event.total_sample_count, "images", event.completed_sample_count);
  }
  training_bar_->update(event.completed_sample_count, fmt::format("loss {:.2e}", event.mean_loss));
}

void ConsoleLogger::on_validation(const training::ValidationEvent& event) {
  const int64_t completed_count = event.first_slice_index + event.slice_count;
  training_bar_.reset();
  if (!validation_bar_) {
    validation_bar_.emplace("Validation", event.total_slice_count, "slices", completed_count);
  }
  validation_bar_->update(completed_count);
  if (completed_count == event.total_slice_count) validation_bar_.reset();
}

void ConsoleLogger::on_epoch(const checkpoint::TrainProgress& progress) {
  const checkpoint::EpochRecord& record = progress.history.back();
  spdlog::info(
      "Epoch {}/{}, {} lr={:.1e}: loss {:.3e}, PSNR {:.2f} dB (input {:.2f}), SSIM {:.4f}, "
      "{} ({:.1f} s waiting for data)",
      record.epoch, epoch_count_, optim::to_string(record.hyperparameters.optimizer),
      record.hyperparameters.learning_rate, record.train_loss, record.val_psnr, record.input_psnr,
      record.val_ssim, platform::format_duration(record.duration_seconds),
      record.data_wait_seconds);
}

}  // namespace denoise::report
