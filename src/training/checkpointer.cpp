#include "training/checkpointer.h"

#include <spdlog/spdlog.h>

#include "training/divergence.h"

namespace denoise::training {

Checkpointer::Checkpointer(TrainState& state, const TrainerOptions& options,
                           checkpoint::RunDirectory* run_directory)
    : state_(&state),
      options_(&options),
      run_directory_(run_directory),
      last_save_time_(Clock::now()) {}

void Checkpointer::commit_step(const std::function<void(TrainState&)>& update) {
  const std::scoped_lock lock(mutex_);
  try {
    update(*state_);
  } catch (...) {
    has_incomplete_commit_ = true;
    throw;
  }
}

void Checkpointer::save_last_committed() {
  const std::scoped_lock lock(mutex_);
  write_checkpoint();
}

void Checkpointer::save_if_due() {
  if (run_directory_ == nullptr) return;
  const std::chrono::duration<double, std::chrono::minutes::period> interval(
      run_directory_->get_options().interval_minutes);
  const std::scoped_lock lock(mutex_);
  if (Clock::now() - last_save_time_ >= interval) write_checkpoint();
}

void Checkpointer::restart_interval() {
  const std::scoped_lock lock(mutex_);
  last_save_time_ = Clock::now();
}

void Checkpointer::save_on_stop() {
  if (run_directory_ == nullptr) return;
  const std::scoped_lock lock(mutex_);
  write_checkpoint();
  spdlog::info("Stopped and saved after step {}; repeat the command to resume",
               state_->get_progress().position.step_count);
}

void Checkpointer::save_on_failure() {
  {
    const std::scoped_lock lock(mutex_);
    const bool has_committed_step = state_->get_progress().position.step_count > 0;
    if (!has_committed_step || has_incomplete_commit_ || has_failed_save_) return;
  }
  try {
    save_on_stop();
  } catch (const std::exception& error) {
    spdlog::warn("cannot save a checkpoint in {}: {}", run_directory_->get_path().string(),
                 error.what());
  }
}

void Checkpointer::write_checkpoint() {
  if (run_directory_ == nullptr) return;
  if (has_incomplete_commit_) {
    throw Error("cannot save a checkpoint in {}: an update of the training state failed",
                run_directory_->get_path().string());
  }
  has_failed_save_ = true;  // remains set if the following calls throw
  check_finite_state(*state_, options_->optimizer);
  run_directory_->save_checkpoint(
      options_->settings_json, state_->get_progress(),
      [this](const std::filesystem::path& directory) { state_->write_tensors(directory); });
  has_failed_save_ = false;
  last_save_time_ = Clock::now();
}

}  // namespace denoise::training
