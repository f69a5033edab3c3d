#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "core/bytes.h"

namespace denoise::engine {

struct ForwardOptions {
  bool input_requires_grad = false;
  std::optional<int> global_batch_size{};  // slices over all ranks; required on several ranks
  /// The BatchNorm layers that normalize with their running statistics, and do not update them.
  std::set<std::string> frozen_norm_names{};
  /// The memory that the call may add to the plan's, to preserve other contexts' activations.
  Bytes spare_bytes = 0;
};

/// The state of one forward pass. Its activations remain in an arena until its first backward call,
/// unless a later call needs that arena. Engine::backward otherwise recomputes them, so any number
/// of contexts can be outstanding. The input and the model's parameters must not change before the
/// backward call.
struct ForwardContext {
  ForwardOptions options;
  at::Tensor input;                           // on the model's device
  at::Tensor batch_norm_sums;                 // fp64, over the global batch
  std::shared_ptr<const void> arena_lease{};  // see ArenaPool
};

struct ForwardResult {
  at::Tensor output;  // on the model's device
  ForwardContext context;
};

}  // namespace denoise::engine
