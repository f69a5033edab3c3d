#pragma once

#include "distributed/communicator.h"
#include "engine/model.h"

// Diagnostics of data-parallel training. With one rank, these functions log nothing.
namespace denoise::training {

/// Logs the traffic since `traffic_before` as the communication volume of one step.
void log_step_traffic(const distributed::Communicator& communicator,
                      const distributed::TrafficStatistics& traffic_before);

/// Logs whether the ranks, which update their weights independently, have equal weights.
/// Collective.
void log_replica_consistency(const engine::Model& model, distributed::Communicator& communicator);

}  // namespace denoise::training
