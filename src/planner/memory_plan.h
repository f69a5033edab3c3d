#pragma once

// Plans a workload's device memory. The functions are pure and need no device.

#include <optional>
#include <string>
#include <vector>

#include "core/bytes.h"
#include "core/memory_reservation.h"
#include "graph/graph.h"
#include "planner/inference_plan.h"
#include "planner/scratch_requirements.h"
#include "planner/target.h"
#include "planner/training_plan.h"
#include "planner/workload.h"

namespace denoise::planner {

/// The memory of the device that runs the graph.
struct MemoryLimits {
  Bytes budget_bytes = 0;   // for the entire process
  Bytes runtime_bytes = 0;  // the part of the budget that libraries and the driver use
};

/// Training and inference never run concurrently, so they use the same buffer.
struct MemoryPlan {
  Bytes budget_bytes = 0;
  std::vector<MemoryReservation> fixed_reservations;  // device memory outside the working set
  std::optional<TrainingPlan> training;
  std::optional<InferencePlan> inference;
  std::string tiling_restriction{};  // names the layer that rules out tiles; empty if there is none

  /// The size of the buffer for kernel states, the workspace and the arena.
  [[nodiscard]] Bytes get_buffer_bytes() const;

  /// The buffer plus the estimate of LibTorch's temporaries.
  [[nodiscard]] Bytes get_working_set_bytes() const;

  /// The working set plus the fixed reservations.
  [[nodiscard]] Bytes get_peak_bytes() const;
};

/// Returns the fastest plan found within the budget. If there is none, throws MemoryError with a
/// sufficient budget.
MemoryPlan plan_memory(const graph::Graph& graph, const Target& target, const Workload& workload,
                       const MemoryLimits& limits);

/// Returns the budget for a retry after an allocation failure under `failed_plan`. It reduces the
/// working set by a quarter, or to that of the smallest plan if that is larger. It is always less
/// than the peak of `failed_plan`.
Bytes compute_retry_budget(const graph::Graph& graph, const Target& target,
                           const Workload& workload, const MemoryPlan& failed_plan);

/// Returns the host memory that a GPU run allocates after planning.
Bytes compute_host_bytes(const graph::Graph& graph, const Workload& workload);

}  // namespace denoise::planner
