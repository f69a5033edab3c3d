#pragma once

#include <string>
#include <vector>

#include "core/bytes.h"
#include "planner/memory_plan.h"

namespace denoise::planner {

/// Returns one line with the peak, the budget, the micro-batch size, the recomputation cost and
/// the tiling.
std::string summarize_plan(const MemoryPlan& plan);

struct MemoryItem {
  std::string name;
  Bytes size_bytes = 0;
  std::string note;  // may be empty
};

/// Returns the components of the peak; their sizes sum to MemoryPlan::get_peak_bytes().
std::vector<MemoryItem> list_memory_items(const MemoryPlan& plan);

}  // namespace denoise::planner
