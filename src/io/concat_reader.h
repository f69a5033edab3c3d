#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "io/slice_reader.h"

namespace denoise::io {

/// The concatenation of several readers, such as the shards of a data set. A read that throws an
/// Error other than InputError is retried for two seconds, to tolerate transient failures of
/// network storage.
class ConcatReader final : public SliceReader {
 public:
  /// `readers` must not be empty, and must have equal channel counts.
  explicit ConcatReader(std::vector<std::shared_ptr<const SliceReader>> readers);

  [[nodiscard]] int64_t get_slice_count() const override { return end_indices_.back(); }
  [[nodiscard]] Extent get_extent() const override { return max_extent_; }
  [[nodiscard]] Extent get_slice_extent(int64_t index) const override;
  [[nodiscard]] int get_channel_count() const override {
    return readers_.front()->get_channel_count();
  }
  void read_region(int64_t index, const Rect& region, std::span<float> pixels) const override;
  [[nodiscard]] std::string describe_slice(int64_t index) const override;
  [[nodiscard]] Bytes get_workspace_bytes(int thread_count) const override;
  [[nodiscard]] Bytes get_index_bytes() const override;

 private:
  /// The reader that contains slice `index`, and the slice's index in that reader.
  [[nodiscard]] std::pair<const SliceReader*, int64_t> locate_slice(int64_t index) const;

  std::vector<std::shared_ptr<const SliceReader>> readers_;
  std::vector<int64_t> end_indices_;  // cumulative slice counts
  Extent max_extent_;
};

}  // namespace denoise::io
