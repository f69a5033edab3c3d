#pragma once

#include <cstdint>

#include "kernels/cpu/weight_packing.h"

namespace denoise::kernels::cpu {

/// The partition of a backward pass among workers. Each worker accumulates a private weight
/// gradient. To bound the size of these gradients, the workers are split into groups: each group
/// processes all pixels for a subset of the panels (input channels), and its members partition the
/// pixels.
class ThreadGroups {
 public:
  /// The location of an element in the private weight gradients.
  struct ElementLocation {
    int first_worker_index;  // of the group that computes the element
    int64_t offset;          // in floats, from the group's first panel
  };

  ThreadGroups() = default;

  /// The weight gradient has the shape [matrix_count, row_count, channel_count].
  ThreadGroups(int thread_count, int64_t matrix_count, int64_t row_count, int64_t channel_count);

  [[nodiscard]] const PanelLayout& get_panel_layout() const { return panel_layout_; }
  [[nodiscard]] int get_group_size() const { return group_size_; }
  [[nodiscard]] int get_member_index(int worker_index) const { return worker_index % group_size_; }

  /// Whether the worker belongs to a group. Workers without a group are idle.
  [[nodiscard]] bool is_active(int worker_index) const {
    return worker_index < group_count_ * group_size_;
  }

  /// Returns the columns of the worker's group.
  [[nodiscard]] Range get_columns(int worker_index) const;

  /// Returns an upper bound on the size of get_columns().
  [[nodiscard]] int64_t get_max_column_count() const;

  [[nodiscard]] ElementLocation locate_element(int64_t row, int64_t column) const;

 private:
  PanelLayout panel_layout_;
  int group_count_ = 1;
  int group_size_ = 1;
};

}  // namespace denoise::kernels::cpu
