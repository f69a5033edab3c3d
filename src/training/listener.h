#pragma once

#include <cstdint>

#include "checkpoint/train_progress.h"

namespace at {
class Tensor;
}

namespace denoise::training {

/// Progress within an epoch. A sample is a slice or a patch.
struct StepEvent {
  int epoch = 0;  // 1-based
  int64_t completed_sample_count = 0;
  int64_t total_sample_count = 0;
  optim::StepHyperparameters hyperparameters;
  double mean_loss = 0;  // over the epoch so far, as last read from the device
};

/// A batch of validation slices; evaluation::ValidationBatch describes the tensors. With multiple
/// ranks, the indices and counts refer to the root rank's shard, which starts with the first
/// slices.
struct ValidationEvent {
  int64_t first_slice_index = 0;
  int64_t slice_count = 0;
  int64_t total_slice_count = 0;
  const at::Tensor* inputs = nullptr;
  const at::Tensor* outputs = nullptr;
  const at::Tensor* targets = nullptr;
};

/// Receives the events of a Trainer, on the thread that runs it.
class Listener {
 public:
  Listener() = default;
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  virtual ~Listener() = default;

  /// `progress.history` contains the epochs that were completed before this start.
  virtual void on_start(const checkpoint::TrainProgress& /*progress*/) {}
  virtual void on_step(const StepEvent& /*event*/) {}
  virtual void on_validation(const ValidationEvent& /*event*/) {}

  /// Called after the checkpoint of the epoch `progress.history.back()` has been saved.
  virtual void on_epoch(const checkpoint::TrainProgress& /*progress*/) {}
};

}  // namespace denoise::training
