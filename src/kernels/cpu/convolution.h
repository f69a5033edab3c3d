#pragma once

#include <vector>

#include "kernels/cpu/cpu_kernel.h"
#include "kernels/cpu/thread_groups.h"
#include "kernels/cpu/weight_packing.h"

namespace denoise::kernels::cpu {

/// Base class of the convolution algorithms. It computes the bias gradient and schedules the
/// backward pass.
class Convolution : public CpuKernel {
 public:
  Convolution(const KernelSpec& spec, int thread_count);

  void load_weights(const float* weight, const float* bias, KernelMemory memory) final;
  void store_gradients(float* weight_gradient, float* bias_gradient, KernelMemory memory) final;

 protected:
  /// Packs `weight` into the state buffer and zeroes the packed weight gradient.
  virtual void pack_weights(const float* weight, KernelMemory memory) = 0;

  virtual void unpack_weight_gradient(float* weight_gradient, KernelMemory memory) = 0;

  /// Computes the requested weight gradient and input gradients.
  virtual void run_backward_pass(const BackwardArgs& args) = 0;

  /// Returns a pointer `offset` floats into `memory.state`.
  static float* get_state(KernelMemory memory, int64_t offset) {
    return reinterpret_cast<float*>(memory.state) + offset;
  }

  /// Calls `task(worker, row, first_column)` in parallel for each row of each panel.
  template <typename Task>
  void parallel_for_panel_rows(const PanelLayout& layout, KernelMemory memory,
                               const Task& task) const {
    for_each_worker(memory, [&](const Worker& worker) {
      const Range rows = Range{0, layout.get_panel_count() * layout.depth}.get_partition(
          worker.index, thread_count_);
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        task(worker, i % layout.depth, i / layout.depth * layout.panel_width);
      }
    });
  }

  /// Processes `tiles` in rounds. In each round, the first `member_count` members of every thread
  /// group call `process_block(worker, block, is_first_block)` on blocks of at most
  /// `max_block_size`. Then, if the weight gradient is requested, `reduce_gradient(member_count)`
  /// is called on the calling thread.
  template <typename BlockTask, typename ReduceTask>
  void run_backward_rounds(Range tiles, int64_t max_block_size, const BackwardArgs& args,
                           const BlockTask& process_block,
                           const ReduceTask& reduce_gradient) const {
    const int group_size = thread_groups_.get_group_size();
    for_each_block(tiles, kBlocksPerRound * max_block_size * group_size, [&](Range round_tiles) {
      const int member_count = static_cast<int>(std::min<int64_t>(group_size, round_tiles.size()));
      for_each_worker(args.memory, [&](const Worker& worker) {
        const int member_index = thread_groups_.get_member_index(worker.index);
        if (!thread_groups_.is_active(worker.index) || member_index >= member_count) return;
        const Range local_tiles = round_tiles.get_partition(member_index, member_count);
        for_each_block(local_tiles, max_block_size, [&](Range block) {
          process_block(worker, block, block.begin == local_tiles.begin);
          worker.flush_partial_sums();
        });
      });
      if (args.needs_weight_gradient) reduce_gradient(member_count);
    });
  }

  const graph::ops::Conv conv_;
  const int tap_count_;
  ThreadGroups thread_groups_;

 private:
  // Bounds the rounding error of the private weight gradients, which accumulate in fp32.
  static constexpr int64_t kBlocksPerRound = 48;

  void compute_gradients(const BackwardArgs& args) final;
  void accumulate_bias_gradient(const BackwardArgs& args);

  std::vector<double> bias_sums_;  // [2, channels] for reduce_sums(); row 0 is the bias gradient
};

}  // namespace denoise::kernels::cpu
