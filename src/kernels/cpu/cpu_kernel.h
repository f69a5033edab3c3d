#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <functional>
#include <vector>

#include "kernels/cpu/buffer_layout.h"
#include "kernels/cpu/tensor_views.h"
#include "kernels/cpu/tile_grid.h"
#include "platform/parallel.h"

namespace denoise::kernels::cpu {

inline constexpr int64_t kMaxL1BlockSize = 256;  // pixels

/// Returns a block size, in pixels, that fits in the L1 cache.
constexpr int64_t get_l1_block_size(int64_t channel_count) {
  return std::clamp<int64_t>(4096 / channel_count, 4, kMaxL1BlockSize);
}

/// One thread's region of the workspace.
struct Worker {
  int index = 0;
  int64_t padded_channel_count = 0;
  double* total_sums = nullptr;  // [2, padded_channel_count]
  PartialSums partial_sums;      // [2, padded_channel_count], contiguous
  float* scratch = nullptr;

  /// Adds `partial_sums` to `total_sums` and zeroes them. Calling this after each block bounds the
  /// single-precision rounding error.
  void flush_partial_sums() const { flush_partial_sums({0, padded_channel_count}); }
  void flush_partial_sums(Range channels) const;

  void clear_sums() const;
};

struct ForwardArgs {
  const Geometry& geometry;
  InputTensors inputs;
  OutputTensor output;
  KernelMemory memory;
};

struct BackwardArgs {
  const Geometry& geometry;
  InputTensors inputs;
  GradOutputTensor grad_output;
  GradInputTensors grad_inputs;  // only the requested input gradients
  bool needs_weight_gradient;
  KernelMemory memory;

  [[nodiscard]] bool needs_grad_input() const { return !grad_inputs.views.empty(); }

  /// Returns the number of GEMMs per block: one for each requested kind of gradient.
  [[nodiscard]] int get_gemm_count() const {
    return (needs_weight_gradient ? 1 : 0) + (needs_grad_input() ? 1 : 0);
  }
};

/// Base class of the CPU kernels. It creates the tensor views, schedules the workers and reduces
/// BatchNorm's sums in a fixed order. forward() and backward() do not allocate.
class CpuKernel : public Kernel {
 public:
  CpuKernel(KernelSpec spec, int thread_count);

  [[nodiscard]] Footprint get_footprint() const;

  void forward(const Geometry& geometry, std::span<const KernelInput> inputs, void* y, double* sums,
               KernelMemory memory) final;
  void backward(const Geometry& geometry, std::span<const KernelInput> inputs,
                const GradOutput& grad_output, std::span<const GradInput> grad_inputs,
                bool compute_weight_gradient, KernelMemory memory) final;

 protected:
  virtual void compute_output(const ForwardArgs& args) = 0;
  virtual void compute_gradients(const BackwardArgs& args) = 0;

  /// Ensures that Worker::scratch has at least `float_count` floats. For use in constructors.
  void reserve_scratch(int64_t float_count);

  /// As reserve_scratch(), for one buffer that all workers access.
  void reserve_shared_scratch(int64_t float_count);
  [[nodiscard]] float* get_shared_scratch(KernelMemory memory) const;

  [[nodiscard]] Worker get_worker(int worker_index, KernelMemory memory) const;

  /// Calls `task(worker)` for all workers in parallel.
  template <typename Task>
  void for_each_worker(KernelMemory memory, const Task& task) const {
    const bool needs_clearing = active_chunk_count_ == 0;
    if (needs_clearing) active_chunk_count_ = 1;
    run_workers([&](int worker_index) {
      const Worker worker = get_worker(worker_index, memory);
      if (needs_clearing) worker.clear_sums();
      task(worker);
    });
  }

  /// Splits `range` into blocks of at most `max_block_size` and calls `task(worker, block)` in
  /// parallel. Each worker has a queue of up to kMaxChunkCount chunks and steals from the other
  /// queues when its queue is empty. Sums are accumulated per chunk, so they are independent of the
  /// scheduling.
  template <typename Task>
  void parallel_for_blocks(Range range, int64_t max_block_size, KernelMemory memory,
                           const Task& task) const {
    const int64_t blocks_per_queue =
        ceil_div(ceil_div(range.size(), thread_count_), max_block_size);
    for (ChunkQueue& queue : queues_) queue.claimed_chunk_count = 0;
    // Empty chunks would only lengthen reduce_sums(), which is serial.
    const int chunk_count =
        std::clamp(static_cast<int>(std::bit_width(static_cast<uint64_t>(blocks_per_queue))), 1,
                   kMaxChunkCount);
    active_chunk_count_ = chunk_count;
    run_workers([&](int worker_index) {
      Worker worker = get_worker(worker_index, memory);
      for (int queue_offset = 0; queue_offset < thread_count_; ++queue_offset) {
        const int queue_index = (worker_index + queue_offset) % thread_count_;
        for (int chunk_index = queues_[queue_index].claim_chunk(chunk_count);
             chunk_index < chunk_count;
             chunk_index = queues_[queue_index].claim_chunk(chunk_count)) {
          worker.total_sums = get_total_sums(queue_index, chunk_index, memory);
          worker.clear_sums();
          // Chunk sizes halve, so that the small final chunks balance the load.
          const int64_t end_index = chunk_index + 1 < chunk_count
                                        ? blocks_per_queue - (blocks_per_queue >> (chunk_index + 1))
                                        : blocks_per_queue;
          for (int64_t i = blocks_per_queue - (blocks_per_queue >> chunk_index); i < end_index;
               ++i) {
            const Range block = range.get_partition(queue_index * blocks_per_queue + i,
                                                    thread_count_ * blocks_per_queue);
            if (!block.empty()) task(worker, block);
            worker.flush_partial_sums();
          }
        }
      }
    });
  }

  /// Splits `grid` into runs of at most `max_run_length` and calls `task(worker, run)` in parallel.
  template <typename Task>
  void parallel_for_runs(const TileGrid& grid, int64_t max_run_length, KernelMemory memory,
                         const Task& task) const {
    parallel_for_blocks(
        grid.get_tile_range(), max_run_length, memory, [&](const Worker& worker, Range block) {
          grid.for_each_run(block, [&](Run run, int64_t /*offset*/) { task(worker, run); });
        });
  }

  /// Adds the workers' total sums of `channels` to `sums` [2, channels.size()], if it is not null.
  void reduce_sums(Range channels, double* sums, KernelMemory memory) const;

  /// Discards the sums. Each worker zeroes its sums on its next task, which avoids a serial pass.
  void reset_sums() { active_chunk_count_ = 0; }

  const KernelSpec spec_;
  const int thread_count_;
  const int lane_count_;
  const int input_channel_count_;
  const int output_channel_count_;
  const float* bias_ = nullptr;
  BufferLayout state_layout_;  // of KernelMemory::state

 private:
  static constexpr int kMaxChunkCount = 5;  // per queue

  struct alignas(64) ChunkQueue {
    /// Returns the next chunk index, or at least `chunk_count` if the queue is empty.
    int claim_chunk(int chunk_count) {
      return claimed_chunk_count < chunk_count ? claimed_chunk_count++ : chunk_count;
    }

    std::atomic<int> claimed_chunk_count;
  };

  template <typename Task>
  void run_workers(const Task& task) const {
    // std::function stores a reference wrapper without allocating.
    platform::parallel_for(thread_count_, std::cref(task));
  }

  [[nodiscard]] int64_t get_worker_float_count() const;
  [[nodiscard]] double* get_total_sums(int worker_index, int chunk_index,
                                       KernelMemory memory) const;
  InputTensors bind_inputs(const Geometry& geometry, std::span<const KernelInput> inputs);

  int64_t padded_channel_count_;
  int64_t scratch_float_count_ = 0;
  int64_t shared_scratch_float_count_ = 0;
  mutable int active_chunk_count_ = 0;  // per worker, the chunks whose total sums are valid
  mutable std::vector<ChunkQueue> queues_;
  std::vector<InputView> input_views_;
  std::vector<GradInputView> grad_input_views_;
};

}  // namespace denoise::kernels::cpu
