#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace denoise::engine {

/// Tensors by their keys in PyTorch's state_dict.
using NamedTensors = std::map<std::string, at::Tensor>;

/// A graph with its parameters, gradients and buffers on one device. Copies alias the same tensors.
/// Modify tensors in place only, because an Engine keeps their addresses. Not thread-safe.
class Model {
 public:
  /// Allocates the parameters as one flat fp32 vector, with PyTorch's default initialization. The
  /// values depend on `seed` only, not on the device.
  Model(graph::Graph graph, uint64_t seed, at::Device device);

  /// Aliases the caller's tensors, which must be contiguous, on one device, and fp32 (int64 for
  /// num_batches_tracked). Throws InputError if a name, shape or dtype does not match the graph.
  Model(graph::Graph graph, const NamedTensors& state);

  [[nodiscard]] const graph::Graph& get_graph() const { return graph_; }
  [[nodiscard]] at::Device get_device() const { return flat_gradients_.device(); }

  /// In the order of graph::list_parameters(), so that an optimizer updates them in one call.
  /// get_flat_parameters() is undefined for a model that aliases the caller's tensors.
  [[nodiscard]] const at::Tensor& get_flat_parameters() const { return flat_parameters_; }
  [[nodiscard]] const at::Tensor& get_flat_gradients() const { return flat_gradients_; }

  /// Returns per-parameter views of a vector in the layout of get_flat_gradients().
  [[nodiscard]] NamedTensors unflatten(const at::Tensor& flat_vector) const;

  /// BatchNorm's running_mean, running_var and num_batches_tracked.
  [[nodiscard]] const NamedTensors& get_buffers() const { return buffers_; }

  /// Views of the parameters and buffers.
  [[nodiscard]] NamedTensors get_state() const;

  /// Copies `state` from any device. Throws InputError, prefixed with `source_name`, unless the
  /// names and shapes match exactly.
  void load_state(const NamedTensors& state, const std::string& source_name);

  /// Makes training normalize with the running statistics. Call it before constructing an Engine.
  void freeze_batch_norm() { is_batch_norm_frozen_ = true; }
  [[nodiscard]] bool is_batch_norm_frozen() const { return is_batch_norm_frozen_; }

 private:
  graph::Graph graph_;
  std::vector<graph::Parameter> layout_;
  at::Tensor flat_parameters_;
  at::Tensor flat_gradients_;
  NamedTensors parameters_;
  NamedTensors buffers_;
  bool is_batch_norm_frozen_ = false;
};

}  // namespace denoise::engine
