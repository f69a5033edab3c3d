#include "training/replicas.h"

#include <spdlog/spdlog.h>

#include "engine/replica_sync.h"

namespace denoise::training {

void log_step_traffic(const distributed::Communicator& communicator,
                      const distributed::TrafficStatistics& traffic_before) {
  if (communicator.get_rank_count() == 1) return;
  const distributed::TrafficStatistics traffic = communicator.get_traffic();
  spdlog::info("Communication per step: {} bytes in {} messages",
               traffic.payload_bytes - traffic_before.payload_bytes,
               traffic.message_count - traffic_before.message_count);
}

void log_replica_consistency(const engine::Model& model, distributed::Communicator& communicator) {
  if (communicator.get_rank_count() == 1) return;
  if (engine::are_replicas_identical(model, communicator)) {
    spdlog::info("All {} ranks have bitwise identical weights", communicator.get_rank_count());
  } else {
    spdlog::warn(
        "the ranks' weights are not bitwise identical, which occurs if their processors or thread "
        "counts differ; the checkpoints contain the weights of rank 0");
  }
}

}  // namespace denoise::training
