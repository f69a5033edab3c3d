#pragma once

#include <string>

#include "graph/graph.h"
#include "planner/memory_plan.h"

namespace denoise::diagnosis {

/// Returns a multi-line report of `plan`, which must have been made for the other arguments: a row
/// per fused op, the components of the peak, and the requirement of eager PyTorch for comparison.
std::string format_plan_table(const planner::MemoryPlan& plan, const graph::Graph& graph,
                              const planner::Target& target, const planner::Workload& workload);

}  // namespace denoise::diagnosis
