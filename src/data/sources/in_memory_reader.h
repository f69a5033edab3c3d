#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "io/slice_reader.h"

namespace denoise::data {

/// A stack of slices in host memory, for a DataSource that a program implements. Thread-safe.
class InMemoryReader final : public io::SliceReader {
 public:
  /// `pixels` is [slice_count, channel_count, height, width] in row-major order. Throws InputError
  /// unless it contains one or more complete slices of `extent`.
  InMemoryReader(std::vector<float> pixels, Extent extent, int channel_count = 1);

  [[nodiscard]] int64_t get_slice_count() const override;
  [[nodiscard]] Extent get_extent() const override { return extent_; }
  [[nodiscard]] int get_channel_count() const override { return channel_count_; }
  void read_region(int64_t index, const Rect& region, std::span<float> pixels) const override;
  [[nodiscard]] std::string describe_slice(int64_t index) const override;
  [[nodiscard]] Bytes get_workspace_bytes(int /*thread_count*/) const override { return 0; }
  [[nodiscard]] Bytes get_index_bytes() const override { return 0; }

 private:
  std::vector<float> pixels_;
  Extent extent_;
  int channel_count_;
};

}  // namespace denoise::data
