#pragma once

#include <optional>

#include "platform/progress_bar.h"
#include "training/listener.h"

namespace denoise::report {

/// Displays the progress of a run, and logs one line per epoch. Not thread-safe.
class ConsoleLogger : public training::Listener {
 public:
  explicit ConsoleLogger(int epoch_count) : epoch_count_(epoch_count) {}

  void on_step(const training::StepEvent& event) override;
  void on_validation(const training::ValidationEvent& event) override;
  void on_epoch(const checkpoint::TrainProgress& progress) override;

 private:
  int epoch_count_;

  // Each bar is created at its first event, so that its throughput excludes the warmup time.
  std::optional<platform::ProgressBar> training_bar_;
  std::optional<platform::ProgressBar> validation_bar_;
};

}  // namespace denoise::report
