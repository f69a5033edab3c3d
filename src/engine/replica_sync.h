#pragma once

// Collectives over the model replicas of data-parallel ranks. They transfer through host memory.

#include "distributed/communicator.h"
#include "engine/model.h"

namespace denoise::engine {

/// Replaces the gradients of each rank's shard with those of the global batch.
void all_reduce_gradients(const Model& model, distributed::Communicator& communicator);

/// Whether the parameters and buffers are bit-identical on all ranks.
bool are_replicas_identical(const Model& model, distributed::Communicator& communicator);

}  // namespace denoise::engine
