#pragma once

#include <algorithm>
#include <array>

#include "kernels/cpu/tensor_views.h"
#include "kernels/cpu/tile_grid.h"

namespace denoise::kernels::cpu {

/// A queue of the pixels that a worker accesses next. A GEMM is compute-bound, so it issues these
/// prefetches at a constant rate to hide the latency of the following loads and stores.
class Prefetcher {
 public:
  /// Enqueues `row_count` rows, `run.step` pixels apart, of which `run` is the first.
  template <typename View>
  void add_region(const ConcatView<View>& tensors, Run run, int row_count = 1) {
    for (const View& view : tensors.views) {
      for (const void* data : get_data_pointers(view)) {
        if (data == nullptr) continue;
        add_segments(data, view.layout, get_local_channels(view, tensors.channels), run, row_count);
      }
    }
  }

  /// Distributes the enqueued prefetches evenly over `multiply_count` scalar multiplications.
  void set_multiply_count(int64_t multiply_count) {
    lines_per_multiply_ = line_count_ * kFixedPointOne / std::max<int64_t>(multiply_count, 1);
  }

  /// Issues the prefetches that correspond to the next `multiply_count` multiplications.
  void issue_prefetches(int64_t multiply_count) {
    pending_line_count_ += lines_per_multiply_ * multiply_count;
    while (pending_line_count_ > 0 && next_segment_index_ < segment_count_) {
      Segment& segment = segments_[next_segment_index_];
      for (int line_index = 0; line_index < segment.lines_per_chunk; ++line_index) {
        __builtin_prefetch(segment.data + line_index * kFloatsPerCacheLine);
      }
      pending_line_count_ -= segment.lines_per_chunk * kFixedPointOne;
      segment.data += segment.stride;
      if (--segment.chunk_count == 0) ++next_segment_index_;
    }
  }

 private:
  static constexpr int64_t kFixedPointOne = int64_t{1} << 32;

  /// Equally spaced chunks of contiguous cache lines.
  struct Segment {
    const float* data;
    int64_t stride;  // floats
    int chunk_count;
    int lines_per_chunk;
  };

  static std::array<const void*, 1> get_data_pointers(const InputView& view) {
    return {view.input.data};
  }
  static std::array<const void*, 1> get_data_pointers(const OutputView& view) { return {view.y}; }
  static std::array<const void*, 1> get_data_pointers(const GradInputView& view) {
    return {view.grad_input.gradient};
  }
  static std::array<const void*, 2> get_data_pointers(const GradOutputView& view) {
    return {view.grad_output.gradient, view.grad_output.y};
  }

  void add_segments(const void* data, const TensorLayout& layout, Range channels, Run run,
                    int row_count) {
    const Range rows = find_in_bounds_steps(run.y, run.step, row_count, layout.extent.height);
    const Range pixels = find_in_bounds_steps(run.x, run.step, run.length, layout.extent.width);
    if (pixels.empty() || channels.empty()) return;
    Segment segment{nullptr, int64_t{run.step} * layout.channel_count,
                    static_cast<int>(pixels.size()),
                    static_cast<int>(ceil_div(channels.size(), kFloatsPerCacheLine))};
    if (segment.stride == channels.size()) {  // contiguous, so a chunk can span several pixels
      constexpr int kLinesPerChunk = 4;
      constexpr int kFloatsPerChunk = kLinesPerChunk * kFloatsPerCacheLine;
      segment = {nullptr, kFloatsPerChunk,
                 static_cast<int>(ceil_div(pixels.size() * segment.stride, kFloatsPerChunk)),
                 kLinesPerChunk};
    }
    for (int64_t row = rows.begin; row < rows.end && segment_count_ < segments_.size(); ++row) {
      segment.data = static_cast<const float*>(data) + channels.begin +
                     layout.get_offset(run.slice_index, run.y + row * run.step,
                                       run.x + pixels.begin * run.step);
      segments_[segment_count_++] = segment;
      line_count_ += int64_t{segment.chunk_count} * segment.lines_per_chunk;
    }
  }

  std::array<Segment, 256> segments_;  // further segments rely on the hardware prefetcher
  size_t segment_count_ = 0;
  size_t next_segment_index_ = 0;
  int64_t line_count_ = 0;
  int64_t lines_per_multiply_ = 0;  // fixed point
  int64_t pending_line_count_ = 0;  // fixed point
};

}  // namespace denoise::kernels::cpu
