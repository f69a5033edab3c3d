#pragma once

#include "config/settings.h"
#include "planner/memory_plan.h"

namespace denoise::commands {

struct PlannedRun {
  planner::Target target;
  planner::Workload workload;
  planner::MemoryPlan plan;
};

/// Whether `settings` specify a data set. False if no data key is set, or if `data.path` is the
/// placeholder of the built-in configs and does not exist. Throws InputError for any other missing
/// path.
bool has_data_source(const config::Settings& settings);

/// Returns the memory plan of single-process training, without allocating its memory. Without a
/// data set, it assumes slices of `bench.side` pixels. With `device: cuda` and no usable GPU, it
/// assumes a GPU with bf16 whose only limit is `memory.budget`. Throws MemoryError if no plan fits.
PlannedRun plan_run(const config::Settings& settings);

}  // namespace denoise::commands
