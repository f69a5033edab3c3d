#include "engine/all_reducer.h"

#include <ATen/ops/from_blob.h>

#include <span>

namespace denoise::engine {

void AllReducer::begin_step(int global_batch_size) {
  global_batch_size_ = global_batch_size;
  results_.clear();
}

void AllReducer::all_reduce(const at::Tensor& sums) {
  const size_t element_count = sums.numel();
  if (next_index_ == results_.size()) {
    const at::Tensor host_sums = sums.cpu();
    const std::span values(host_sums.data_ptr<double>(), element_count);
    communicator_.all_reduce(values);
    results_.insert(results_.end(), values.begin(), values.end());
  }
  sums.copy_(at::from_blob(&results_[next_index_], sums.sizes(), at::kDouble));
  next_index_ += element_count;
}

}  // namespace denoise::engine
