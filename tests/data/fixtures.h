#pragma once

#include <gmock/gmock.h>

#include <atomic>
#include <filesystem>
#include <vector>

#include "ct/geometry.h"
#include "data/sources/lodopab_files.h"
#include "io/hdf5/writer.h"
#include "io/slice_reader.h"
#include "support/temporary_directory.h"

namespace denoise::data {

using Pixels = std::vector<float>;

/// The value of each pixel is its linear index in the stack plus `offset`. Counts the calls of
/// read_region().
class RampReader final : public io::SliceReader {
 public:
  RampReader(int64_t slice_count, Extent extent, float offset = 0)
      : slice_count_(slice_count), extent_(extent), offset_(offset) {}

  [[nodiscard]] int64_t get_slice_count() const override { return slice_count_; }
  [[nodiscard]] Extent get_extent() const override { return extent_; }
  [[nodiscard]] std::string describe_slice(int64_t index) const override {
    return "slice " + std::to_string(index);
  }
  [[nodiscard]] Bytes get_workspace_bytes(int /*thread_count*/) const override { return 0; }
  [[nodiscard]] Bytes get_index_bytes() const override { return 0; }

  void read_region(int64_t index, const Rect& region, std::span<float> pixels) const override {
    ++read_count_;
    auto pixel = pixels.begin();
    for (int y = region.origin.y; y < region.origin.y + region.extent.height; ++y) {
      for (int x = region.origin.x; x < region.origin.x + region.extent.width; ++x) {
        *pixel++ = offset_ + static_cast<float>((index * extent_.height + y) * extent_.width + x);
      }
    }
  }

  [[nodiscard]] int get_read_count() const { return read_count_; }

 private:
  int64_t slice_count_;
  Extent extent_;
  float offset_;
  mutable std::atomic<int> read_count_ = 0;
};

/// Writes an HDF5 stack in which slice i is filled with `first_value` + i.
inline void write_constant_slices(const std::filesystem::path& path, int slice_count, Extent extent,
                                  float first_value = 0) {
  std::filesystem::create_directories(path.parent_path());
  io::Hdf5Writer writer(path, slice_count, extent, "test");
  for (int i = 0; i < slice_count; ++i) {
    writer.write_slice(i, Pixels(extent.get_pixel_count(), first_value + static_cast<float>(i)));
  }
  writer.commit();
}

/// Writes the observation and ground-truth files of a shard with write_constant_slices().
inline void write_shard(const std::filesystem::path& directory, const std::string& split_name,
                        int shard_index, int slice_count, float first_value = 0) {
  write_constant_slices(directory / format_shard_name("observation", split_name, shard_index),
                        slice_count, ct::kSinogramExtent, first_value);
  write_constant_slices(directory / format_shard_name("ground_truth", split_name, shard_index),
                        slice_count, ct::kImageExtent, first_value);
}

}  // namespace denoise::data
