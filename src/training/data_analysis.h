#pragma once

#include "checkpoint/training_domain.h"
#include "data/loader/data_loader.h"
#include "distributed/communicator.h"
#include "graph/graph.h"
#include "optim/image_statistics.h"

// Measurements of the training data before the first step. Each is equal on all ranks.
namespace denoise::training {

/// Uses the first batches of epoch 0, until they contain at least 1e6 pixels. Collective.
optim::ImageStatistics measure_image_statistics(const data::DataLoader& loader,
                                                distributed::Communicator& communicator);

/// Samples up to 32 training inputs.
checkpoint::TrainingDomain measure_training_domain(const data::DataLoader& loader);

/// Throws InputError if `graph` ends in a ReLU and the training targets are substantially negative,
/// which no weights can then reproduce. Negative noise pixels are accepted. Collective.
void check_target_range(const graph::Graph& graph, const data::DataLoader& loader,
                        distributed::Communicator& communicator);

}  // namespace denoise::training
