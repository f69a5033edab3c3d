#include "kernels/cpu/thread_groups.h"

#include <algorithm>

namespace denoise::kernels::cpu {
namespace {

// Target sizes of the private weight gradients, in floats: per worker (a core's fraction of the
// last-level cache) and for all workers together.
constexpr int64_t kMaxWorkerGradientSize = int64_t{1} << 20;
constexpr int64_t kMaxTotalGradientSize = int64_t{24} << 20;

// Every group loads the full output gradient; fewer columns do not amortize that cost.
constexpr int64_t kMinGroupColumnCount = 32;

}  // namespace

ThreadGroups::ThreadGroups(int thread_count, int64_t matrix_count, int64_t row_count,
                           int64_t channel_count) {
  const int64_t max_gradient_size =
      std::min(kMaxWorkerGradientSize, kMaxTotalGradientSize / thread_count);
  const int64_t max_group_count =
      std::min<int64_t>(thread_count, channel_count / kMinGroupColumnCount);
  const int max_idle_thread_count = thread_count / 8;
  while (matrix_count * row_count * channel_count > group_count_ * max_gradient_size &&
         2 * group_count_ <= max_group_count &&
         thread_count % (2 * group_count_) <= max_idle_thread_count) {
    group_count_ *= 2;
  }
  panel_layout_ = PanelLayout(row_count, channel_count, group_count_);
  group_size_ = thread_count / group_count_;
}

Range ThreadGroups::get_columns(int worker_index) const {
  const Range panels = Range{0, panel_layout_.get_panel_count()}.get_partition(
      worker_index / group_size_, group_count_);
  return Range{0, panel_layout_.column_count}.intersect(
      {panels.begin * panel_layout_.panel_width, panels.end * panel_layout_.panel_width});
}

int64_t ThreadGroups::get_max_column_count() const {
  return ceil_div(panel_layout_.get_panel_count(), group_count_) * panel_layout_.panel_width;
}

ThreadGroups::ElementLocation ThreadGroups::locate_element(int64_t row, int64_t column) const {
  int worker_index = 0;
  while (!get_columns(worker_index).contains(column)) worker_index += group_size_;
  return {worker_index, panel_layout_.get_offset(row, column - get_columns(worker_index).begin)};
}

}  // namespace denoise::kernels::cpu
