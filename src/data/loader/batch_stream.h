#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "core/bytes.h"
#include "data/dataset.h"
#include "data/loader/sampler.h"

namespace denoise::data {

/// This rank's shard of one batch. The tensors are [N, C, H, W], fp32, contiguous and on the host.
/// They are views of the stream's queue, valid until the next call of read_next().
struct Batch {
  at::Tensor inputs;
  at::Tensor targets;
  int64_t index = 0;           // zero-based, within the epoch
  int global_size = 0;         // samples over all ranks; the last batch may be partial
  int local_sample_count = 0;  // samples of this rank

  /// Set only by an on-demand stream, whose `inputs` and `targets` are undefined. Loads and returns
  /// the inputs and targets of consecutive local samples, which are valid until the next call. They
  /// must be one sample, or have at most kMaxOnDemandPixelCount pixels.
  std::function<std::pair<at::Tensor, at::Tensor>(int first_index, int sample_count)>
      read_samples{};
};

inline constexpr int64_t kMaxOnDemandPixelCount = int64_t{1} << 20U;

/// One pass over a dataset, prefetched by worker threads. It may be destroyed before its end.
/// Use it from one thread at a time.
class BatchStream {
 public:
  /// If `worker_count` is 0, read_next() loads each batch on the calling thread.
  BatchStream(std::shared_ptr<const Dataset> dataset, const Sampler& sampler,
              int64_t first_batch_index, int worker_count);
  /// A stream without a queue, whose memory does not depend on the batch size; see
  /// Batch::read_samples.
  static BatchStream open_on_demand(std::shared_ptr<const Dataset> dataset, const Sampler& sampler,
                                    int64_t first_batch_index);
  BatchStream(BatchStream&&) noexcept;
  BatchStream& operator=(BatchStream&&) noexcept;
  ~BatchStream();

  /// Returns the next batch, or nullopt after the last one. After a read error, every call rethrows
  /// that error, so that no batch is skipped.
  std::optional<Batch> read_next();

  /// Returns the total time spent in read_next() and Batch::read_samples.
  [[nodiscard]] double get_wait_seconds() const;

  /// Returns the size of the queue, which is freed when the stream has ended and its last batch is
  /// destroyed.
  static Bytes compute_queue_bytes(const SamplerOptions& options, int worker_count);

  /// Returns the size of the buffer of an on-demand stream.
  static Bytes compute_on_demand_bytes(const SamplerOptions& options);

 private:
  class Prefetcher;
  class OnDemandReader;

  BatchStream();

  std::unique_ptr<Prefetcher> prefetcher_;
  std::shared_ptr<OnDemandReader> on_demand_reader_;
  std::exception_ptr read_error_;
  double wait_seconds_ = 0;
};

}  // namespace denoise::data
