#pragma once

#include <optional>
#include <set>
#include <string>
#include <utility>

#include "engine/engine.h"

namespace denoise::extension {

/// The largest call of a compiled module for one image size.
struct ModuleWorkload {
  int batch_size = 0;
  Extent extent;
  bool is_training = false;  // true: forward() and backward(); false: run_inference()
  bool input_requires_grad = false;
};

/// An Engine for the tensors of a PyTorch module. Its budget includes the tensors of a typical
/// training loop. The calls are independent of the caller's grad mode and inference mode. Not
/// thread-safe.
class ModuleEngine {
 public:
  /// Aliases `state`. `gradient_buffer` has one element per parameter; engines that do not run
  /// concurrently may use the same one. `options.memory_budget` is incremental.
  ModuleEngine(const graph::Graph& graph, const engine::NamedTensors& state,
               const at::Tensor& gradient_buffer, const ModuleWorkload& workload,
               engine::EngineOptions options);

  /// The context omits the input, so that autograd controls the input's lifetime.
  std::pair<at::Tensor, engine::ForwardContext> forward(
      const at::Tensor& input, bool input_requires_grad,
      const std::set<std::string>& frozen_norm_names, Bytes spare_bytes);

  /// Returns the input's gradient, if forward() requested it, and views of `gradient_buffer`.
  std::pair<std::optional<at::Tensor>, engine::NamedTensors> backward(
      engine::ForwardContext context, const at::Tensor& input, const at::Tensor& grad_output);

  at::Tensor run_inference(const at::Tensor& input);

  void release_memory() { engine_->release_memory(); }
  [[nodiscard]] Bytes get_resident_bytes() const { return engine_->get_resident_bytes(); }

  /// The plan's peak, plus the arenas that have been added to it.
  [[nodiscard]] Bytes get_peak_bytes() const;

 private:
  distributed::SingleProcessCommunicator communicator_;
  std::optional<engine::Model> model_;
  std::optional<engine::Engine> engine_;
};

}  // namespace denoise::extension
