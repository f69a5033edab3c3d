#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "distributed/communicator.h"

namespace denoise::engine {

/// All-reduces the BatchNorm and loss sums of a step, through host memory. All plans of a graph
/// have the same phases, so ranks with different plans issue the same collectives. Not thread-safe.
class AllReducer {
 public:
  /// `communicator` must outlive the reducer.
  explicit AllReducer(distributed::Communicator& communicator) : communicator_(communicator) {}

  void begin_step(int global_batch_size);
  [[nodiscard]] int get_global_batch_size() const { return global_batch_size_; }

  /// Starts or restarts the step. A rank that runs out of memory restarts while the other ranks
  /// wait in a later collective, so it reuses the results of the collectives that it has completed.
  void begin_attempt() { next_index_ = 0; }

  /// Sums a contiguous fp64 tensor on any device over all ranks, in place.
  void all_reduce(const at::Tensor& sums);

 private:
  distributed::Communicator& communicator_;
  int global_batch_size_ = 0;
  std::vector<double> results_;  // of the current step's collectives, concatenated
  size_t next_index_ = 0;
};

}  // namespace denoise::engine
