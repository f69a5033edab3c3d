#pragma once

#include <optional>
#include <string>

#include "config/settings.h"
#include "core/bytes.h"

namespace denoise::commands {

struct BenchOptions {
  std::optional<int> step_count;         // empty: at least 3 steps and at least 3 seconds
  std::optional<int> warmup_step_count;  // empty: 1 on a CPU, 3 on a GPU
  bool is_inference = false;
};

struct BenchResult {
  std::string device_name;
  double seconds_per_slice = 0;
  Bytes peak_bytes = 0;
  Bytes planned_peak_bytes = 0;
  double gradient_norm = 0;  // of the first step; its last digits depend on the memory plan
};

/// Times complete steps on random images, from a batch in host memory to the optimizer update. The
/// images occupy as much memory as the data loader would. Throws InputError and MemoryError.
BenchResult run_bench(const config::Settings& settings, const BenchOptions& options);

}  // namespace denoise::commands
