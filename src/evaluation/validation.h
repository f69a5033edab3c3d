#pragma once

#include <cstdint>
#include <functional>

#include "evaluation/scores.h"

namespace at {
class Tensor;
}
namespace denoise::data {
class DataLoader;
}
namespace denoise::distributed {
class Communicator;
}
namespace denoise::engine {
class Engine;
}

namespace denoise::evaluation {

/// A scored batch of this rank's validation slices. The tensors are [slice_count, channel_count,
/// height, width], fp32, on the host, and valid only during the callback. `inputs` has only the
/// reference channels; see inference::select_reference_channels().
struct ValidationBatch {
  int64_t first_index = 0;  // among this rank's slices
  int64_t slice_count = 0;
  const at::Tensor* inputs = nullptr;
  const at::Tensor* outputs = nullptr;
  const at::Tensor* targets = nullptr;
};

/// Runs `engine` on every batch of `loader` and scores the outputs with an Evaluator. This is a
/// collective: each rank scores its shard, and all ranks return the same result. `on_batch` runs on
/// the calling thread and may throw to cancel. Throws InputError if every target is constant.
ValidationResult run_validation(engine::Engine& engine, const data::DataLoader& loader,
                                distributed::Communicator& communicator,
                                const std::function<void(const ValidationBatch&)>& on_batch);

}  // namespace denoise::evaluation
