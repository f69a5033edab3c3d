#include "training/train_state.h"

#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "checkpoint/checkpoint.h"
#include "io/tensor/safetensors.h"

namespace denoise::training {
namespace {

constexpr const char* kEngineStatePrefix = "engine/";

/// Allocates each tensor of `destination` on the first call only.
void copy_tensors(const engine::NamedTensors& source, engine::NamedTensors& destination) {
  for (const auto& [name, tensor] : source) {
    at::Tensor& copy = destination[name];
    if (copy.defined()) {
      copy.copy_(tensor);
    } else {
      copy = tensor.clone();
    }
  }
}

bool has_finite_sum(const at::Tensor& tensor) { return std::isfinite(tensor.sum().item<double>()); }

}  // namespace

TrainState::TrainState(engine::Model& model, engine::Engine& engine,
                       const optim::OptimizerOptions& options,
                       optim::Standardization standardization, checkpoint::TrainProgress progress)
    : model_(&model),
      engine_(&engine),
      optimizer_(model, options, std::move(standardization)),
      progress_(std::move(progress)),
      loss_accumulator_(model.get_flat_parameters().new_zeros(
          {2}, model.get_flat_parameters().options().dtype(at::kDouble))) {
  snapshot_buffers();
}

void TrainState::apply_step(const engine::StepResult& step_result, int sample_count,
                            const optim::StepHyperparameters& hyperparameters) {
  optimizer_.apply_step(hyperparameters, step_result.overflow);
  rescale_statistics_update(hyperparameters.batch_norm_momentum);
  const at::Tensor loss = step_result.loss.reshape({});
  loss_accumulator_[1].add_(sample_count);
  if (step_result.overflow.defined()) {
    // A skipped step leaves the weights unchanged, so its non-finite loss is not a divergence.
    const at::Tensor is_excluded =
        loss.isfinite().logical_not_().logical_and_(step_result.overflow.reshape({}));
    loss_accumulator_[0].add_(loss.masked_fill(is_excluded, 0), sample_count);
    loss_accumulator_[1].sub_(is_excluded.to(at::kDouble), sample_count);
  } else {
    loss_accumulator_[0].add_(loss, sample_count);
  }
  snapshot_buffers();
  progress_.current_epoch.hyperparameters = hyperparameters;
  ++progress_.position.batch_count;
  ++progress_.position.step_count;
}

/// Raises the momentum of each BatchNorm's last running-statistics update to `startup_momentum`.
/// CUDA graph capture fixes the engine's momentum, so it is corrected afterward.
void TrainState::rescale_statistics_update(double startup_momentum) {
  if (startup_momentum == graph::ops::BatchNorm::kDefaultMomentum) return;
  for (const graph::Node& node : model_->get_graph().get_nodes()) {
    const auto* norm = std::get_if<graph::ops::BatchNorm>(&node.op);
    if (norm == nullptr || norm->momentum == 0 || norm->momentum >= startup_momentum) continue;
    for (const std::string& name : {node.name + ".running_mean", node.name + ".running_var"}) {
      model_->get_buffers().at(name).lerp_(buffer_snapshot_.at(name),
                                           1 - startup_momentum / norm->momentum);
    }
  }
}

void TrainState::snapshot_buffers() {
  copy_tensors(model_->get_buffers(), buffer_snapshot_);
  copy_tensors(engine_->get_state(), engine_state_snapshot_);
}

std::optional<double> TrainState::read_mean_loss() const {
  const at::Tensor sums = loss_accumulator_.cpu();
  const auto sample_count = sums[1].item<double>();
  return sample_count > 0 ? std::optional(sums[0].item<double>() / sample_count) : std::nullopt;
}

bool TrainState::has_finite_weights() const {
  return has_finite_sum(model_->get_flat_parameters()) &&
         std::ranges::all_of(buffer_snapshot_,
                             [](const auto& entry) { return has_finite_sum(entry.second); });
}

engine::NamedTensors TrainState::get_optimizer_and_loss_tensors() const {
  engine::NamedTensors tensors = optimizer_.get_state();
  tensors["epoch.loss"] = loss_accumulator_;
  return tensors;
}

void TrainState::write_tensors(const std::filesystem::path& checkpoint_directory) const {
  engine::NamedTensors model_tensors = model_->unflatten(model_->get_flat_parameters());
  model_tensors.insert(buffer_snapshot_.begin(), buffer_snapshot_.end());
  io::write_safetensors(checkpoint_directory / checkpoint::kModelFile, model_tensors);

  engine::NamedTensors training_tensors = get_optimizer_and_loss_tensors();
  for (const auto& [name, tensor] : engine_state_snapshot_) {
    training_tensors[kEngineStatePrefix + name] = tensor;
  }
  io::write_safetensors(checkpoint_directory / checkpoint::kTrainingFile, training_tensors);
}

void TrainState::read_tensors(const std::filesystem::path& checkpoint_directory) {
  const io::SafetensorsFile file(checkpoint_directory / checkpoint::kTrainingFile);
  for (const auto& [name, tensor] : get_optimizer_and_loss_tensors()) {
    const at::Tensor saved_tensor = file.read_tensor(name);
    if (saved_tensor.sizes() != tensor.sizes()) {
      throw InputError("{}: tensor `{}` has shape {}, expected {}", file.get_path().string(), name,
                       saved_tensor.sizes().vec(), tensor.sizes().vec());
    }
    tensor.copy_(saved_tensor);
  }
  engine_->load_state(file.read_tensors(kEngineStatePrefix));
  snapshot_buffers();
}

}  // namespace denoise::training
