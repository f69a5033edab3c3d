#include "training/trainer.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "checkpoint/best_epoch.h"
#include "data/split/slice_fingerprints.h"
#include "evaluation/validation.h"
#include "training/divergence.h"
#include "training/footprint.h"
#include "training/replicas.h"
#include "training/setup.h"

namespace denoise::training {
namespace {

using checkpoint::TrainProgress;

// Reading the loss synchronizes a GPU, which is then idle until the next step is queued.
constexpr std::chrono::seconds kGpuLossReadInterval{1};

/// The weights at `progress.position` must have a score.
void update_best_score(TrainProgress& progress) {
  std::vector<checkpoint::Score> scores{checkpoint::get_current_score(progress).value()};
  if (progress.best_score) scores.push_back(*progress.best_score);
  progress.best_score = checkpoint::find_best_epoch(scores);
}

}  // namespace

Trainer::Trainer(const TrainerOptions& options, std::shared_ptr<const data::DataSource> source,
                 at::Device device, distributed::Communicator& communicator,
                 std::stop_token stop_token, checkpoint::RunDirectory* run_directory,
                 const std::optional<StartPoint>& start)
    : Trainer(start ? *start : find_default_start(options.model, run_directory, communicator),
              options, std::move(source), device, communicator, std::move(stop_token),
              run_directory) {}

Trainer::Trainer(const StartPoint& start, TrainerOptions options,
                 std::shared_ptr<const data::DataSource> source, at::Device device,
                 distributed::Communicator& communicator, std::stop_token stop_token,
                 checkpoint::RunDirectory* run_directory)
    : options_(std::move(options)),
      communicator_(&communicator),
      stop_token_(std::move(stop_token)),
      has_run_directory_(run_directory != nullptr),
      needs_initial_score_(needs_initial_score(options_.model, start)),
      loader_(std::move(source), options_.data,
              {.batch_size = options_.train.batch_size,
               .seed = options_.seed,
               .shard = {communicator.get_rank(), communicator.get_rank_count()},
               .max_queue_bytes = compute_max_queue_bytes(
                   options_, device, engine::count_local_ranks(device, communicator))}),
      scheduler_(
          options_.optimizer,
          {options_.train.epoch_count, loader_.get_batches_per_epoch(), options_.train.max_minutes},
          /*is_pretrained=*/options_.model.weights_path.has_value()),
      model_(create_model(options_, start, device)),
      engine_(model_, options_.engine,
              create_workload(options_, loader_, device.is_cuda(), communicator.get_rank_count()),
              communicator, stop_token_),
      state_(create_train_state(options_, start, loader_, model_, engine_, communicator)),
      checkpointer_(state_, options_, run_directory) {
  if (run_directory != nullptr) run_directory->begin_run(get_progress());
}

void Trainer::run_training(const std::vector<Listener*>& listeners) {
  const TrainProgress& progress = get_progress();
  score_initial_weights(listeners);
  for (Listener* listener : listeners) listener->on_start(progress);
  if (is_finished()) {
    spdlog::info("The run is finished; increase {} to continue",
                 should_stop_early() ? "train.patience" : "train.epochs or train.max_minutes");
    return;
  }
  spdlog::info("Schedule: {}",
               scheduler_.format_remaining_schedule(progress.position, progress.scheduler_state));
  last_accumulation_time_ = Clock::now();
  checkpointer_.restart_interval();
  traffic_before_first_step_ = communicator_->get_traffic();

  try {
    while (!is_finished()) {
      train_epoch(listeners);
      check_finite_state(state_, options_.optimizer);
      hash_training_targets();
      commit_epoch(run_validation(listeners));
      checkpointer_.save_last_committed();
      for (Listener* listener : listeners) listener->on_epoch(progress);
      synchronize_elapsed_time();
    }
  } catch (const DivergenceError&) {
    throw;
  } catch (const Cancelled&) {
    checkpointer_.save_on_stop();
    throw;
  } catch (const std::exception&) {
    checkpointer_.save_on_failure();
    throw;
  }

  if (!scheduler_.is_run_complete(progress.position)) {
    spdlog::info("Early stopping: the validation PSNR has not improved since epoch {}",
                 get_best_epoch());
  }
  log_replica_consistency(model_, *communicator_);
}

void Trainer::train_epoch(const std::vector<Listener*>& listeners) {
  const optim::TrainPosition& position = get_progress().position;
  const double initial_wait_seconds = get_progress().current_epoch.data_wait_seconds;
  data::BatchStream stream =
      loader_.open_training_stream(position.epoch_count, position.batch_count);
  while (!scheduler_.is_epoch_complete(position)) {
    throw_if_cancelled(stop_token_);
    const data::Batch batch = stream.read_next().value();
    const engine::StepResult step_result =
        batch.read_samples
            ? engine_.train_step({batch.local_sample_count, batch.read_samples}, batch.global_size)
            : engine_.train_step(batch.inputs, batch.targets, batch.global_size);
    checkpointer_.commit_step([&](TrainState& state) {
      TrainProgress& progress = state.get_progress();
      state.apply_step(step_result, batch.global_size,
                       scheduler_.advance_state(progress.position, progress.scheduler_state));
      progress.current_epoch.data_wait_seconds = initial_wait_seconds + stream.get_wait_seconds();
      accumulate_elapsed_time(progress);
    });
    synchronize_elapsed_time();
    report_step(listeners);
    if (!scheduler_.is_epoch_complete(position)) checkpointer_.save_if_due();
  }
}

void Trainer::report_step(const std::vector<Listener*>& listeners) {
  const TrainProgress& progress = get_progress();
  if (const auto traffic_before = std::exchange(traffic_before_first_step_, {})) {
    log_step_traffic(*communicator_, *traffic_before);
  }
  if (model_.get_device().is_cpu() || Clock::now() - last_loss_read_time_ >= kGpuLossReadInterval) {
    mean_loss_ = state_.read_mean_loss().value_or(0);
    last_loss_read_time_ = Clock::now();
    if (!std::isfinite(mean_loss_)) {
      throw DivergenceError("the loss is not finite", progress, options_.optimizer);
    }
  }
  const int64_t total_sample_count = loader_.get_samples_per_epoch();
  const StepEvent event{
      .epoch = progress.position.epoch_count + 1,
      .completed_sample_count =
          std::min(progress.position.batch_count * options_.train.batch_size, total_sample_count),
      .total_sample_count = total_sample_count,
      .hyperparameters = progress.current_epoch.hyperparameters,
      .mean_loss = mean_loss_};
  for (Listener* listener : listeners) listener->on_step(event);
}

evaluation::ValidationResult Trainer::run_validation(const std::vector<Listener*>& listeners) {
  const int64_t slice_count = loader_.get_validation_dataset().size();
  const int64_t root_slice_count = ceil_div(slice_count, communicator_->get_rank_count());
  const evaluation::ValidationResult validation = evaluation::run_validation(
      engine_, loader_, *communicator_, [&](const evaluation::ValidationBatch& batch) {
        throw_if_cancelled(stop_token_);
        const ValidationEvent event{batch.first_index, batch.slice_count, root_slice_count,
                                    batch.inputs,      batch.outputs,     batch.targets};
        for (Listener* listener : listeners) listener->on_validation(event);
      });
  if (validation.identical_pair_count > 0 && !std::exchange(has_logged_identical_pairs_, true)) {
    spdlog::info("The scores exclude {} of {} validation pairs, whose input equals the target",
                 validation.identical_pair_count, slice_count);
  }
  return validation;
}

void Trainer::commit_epoch(const evaluation::ValidationResult& validation) {
  const auto throw_divergence = [this](const char* symptom) {
    throw DivergenceError(symptom, get_progress(), options_.optimizer);
  };
  const std::optional<double> mean_loss = state_.read_mean_loss();
  if (!mean_loss) throw_divergence("every step overflowed in fp16");
  if (!validation.is_finite) throw_divergence("the network's output is not finite");
  if (validation.is_collapsed) {
    throw_divergence("the network's output has collapsed to a constant (dead ReLU)");
  }
  checkpointer_.commit_step([&](TrainState& state) {
    TrainProgress& progress = state.get_progress();
    accumulate_elapsed_time(progress);
    checkpoint::EpochRecord record = std::exchange(progress.current_epoch, {});
    record.epoch = ++progress.position.epoch_count;
    record.step_count = progress.position.step_count;
    record.train_loss = *mean_loss;
    record.val_psnr = validation.psnr;
    record.val_ssim = validation.ssim;
    record.input_psnr = validation.input_psnr;
    record.peak_bytes = engine_.measure_peak_bytes();
    record.planned_peak_bytes = engine_.get_planned_peak_bytes();
    progress.history.push_back(record);
    progress.position.batch_count = 0;
    update_best_score(progress);
    state.reset_loss();
  });
}

/// Reads every target, so it runs after the first epoch instead of delaying the first step.
void Trainer::hash_training_targets() {
  if (!has_run_directory_ || get_progress().has_slice_fingerprints()) return;
  throw_if_cancelled(stop_token_);
  const data::Dataset& dataset = loader_.get_training_dataset();
  spdlog::info("Hashing {} training targets for the train/test overlap check", dataset.size());
  data::FingerprintSet fingerprints(get_progress().slice_fingerprints);
  fingerprints.add_targets(dataset);
  checkpointer_.commit_step([&fingerprints](TrainState& state) {
    TrainProgress& progress = state.get_progress();
    progress.slice_fingerprints = fingerprints.to_string();
    progress.hashed_data_fingerprint = progress.data_fingerprint;
  });
}

void Trainer::score_initial_weights(const std::vector<Listener*>& listeners) {
  if (!needs_initial_score_) return;
  const evaluation::ValidationResult validation = run_validation(listeners);
  const bool is_valid =
      validation.is_finite && !validation.is_collapsed && state_.has_finite_weights();
  const checkpoint::Score score{
      .epoch_count = get_progress().position.epoch_count,
      .batch_count = get_progress().position.batch_count,
      .is_initial = true,
      .val_psnr = is_valid ? validation.psnr : std::numeric_limits<double>::quiet_NaN(),
      .val_ssim = validation.ssim,
      .input_psnr = validation.input_psnr};
  const bool has_parent = get_progress().parent.has_value();
  spdlog::info("Validation PSNR of the {} weights: {:.2f} dB (input {:.2f} dB)",
               has_parent ? "parent's" : "imported", validation.psnr, validation.input_psnr);
  if (!has_parent && score.is_worse_than_input()) {
    spdlog::warn(
        "the PSNR of `model.weights` is below that of the input; check that the `fbp` settings and "
        "`data.values` match those that the weights were trained with");
  }
  if (!model_.get_buffers().empty()) {
    spdlog::info("BatchNorm running statistics are {}",
                 model_.is_batch_norm_frozen() ? "frozen" : "updated in training");
  }
  checkpointer_.commit_step([&score](TrainState& state) {
    state.get_progress().initial_score = score;
    update_best_score(state.get_progress());
  });
  needs_initial_score_ = false;
  // After this save, a branch no longer depends on its parent's files.
  if (has_parent || is_valid) checkpointer_.save_last_committed();
}

void Trainer::accumulate_elapsed_time(TrainProgress& progress) {
  const auto now = Clock::now();
  const std::chrono::duration<double> elapsed = now - std::exchange(last_accumulation_time_, now);
  progress.position.elapsed_seconds += elapsed.count();
  progress.current_epoch.duration_seconds += elapsed.count();
}

/// With `max_minutes`, the elapsed time determines the learning rate and the end of the run, so all
/// ranks use the root rank's.
void Trainer::synchronize_elapsed_time() {
  const double root_seconds = communicator_->broadcast(get_progress().position.elapsed_seconds);
  if (communicator_->is_root_rank()) return;
  checkpointer_.commit_step([root_seconds](TrainState& state) {
    state.get_progress().position.elapsed_seconds = root_seconds;
  });
}

/// Without a finite score, returns the epoch that the run started from.
int Trainer::get_best_epoch() const {
  const TrainProgress& progress = get_progress();
  if (progress.best_score) return progress.best_score->epoch_count;
  return progress.parent ? progress.parent->epoch_count : 0;
}

bool Trainer::should_stop_early() const {
  const std::optional<int> max_epoch_count = options_.train.early_stopping_epoch_count;
  return max_epoch_count &&
         get_progress().position.epoch_count - get_best_epoch() >= *max_epoch_count;
}

bool Trainer::is_finished() const {
  return scheduler_.is_run_complete(get_progress().position) || should_stop_early();
}

}  // namespace denoise::training
