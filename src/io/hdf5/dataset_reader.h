#pragma once

#include <atomic>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "io/array_layout.h"
#include "io/hdf5/chunk_map.h"
#include "io/hdf5/library.h"
#include "io/slice_reader.h"

namespace denoise::io {

/// Reads the slices of one dataset. Unfiltered float32, as in LoDoPaB-CT, is read directly at the
/// offsets that HDF5 reports, so that threads do not contend for the library's lock. All other
/// data is read through the library.
class Hdf5DatasetReader final : public SliceReader {
 public:
  struct Location {
    std::string file_name;
    std::string dataset_name;
    bool is_sample = false;  // one of several datasets in a stack; messages then include its name
  };

  /// Requires hdf5::acquire_lock(). `dataset` is the opened `location`, and is not retained.
  /// Throws InputError, without the file's path, for a missing filter or source.
  Hdf5DatasetReader(Location location, hid_t dataset, ArrayLayout layout);

  [[nodiscard]] int64_t get_slice_count() const override { return grid_.slice_count; }
  [[nodiscard]] Extent get_extent() const override { return grid_.slice_extent; }
  [[nodiscard]] int get_channel_count() const override { return layout_.get_channel_count(); }
  void read_region(int64_t index, const Rect& region, std::span<float> pixels) const override;
  [[nodiscard]] std::string describe_slice(int64_t index) const override;
  [[nodiscard]] Bytes get_workspace_bytes(int thread_count) const override;
  [[nodiscard]] Bytes get_index_bytes() const override;

 private:
  /// Acquires the library's lock, opens the dataset and calls `function(dataset)`.
  template <typename Function>
  void run_with_dataset(const Function& function) const;
  void build_chunk_map(hid_t dataset) const;

  Location location_;
  ArrayLayout layout_;
  std::vector<std::filesystem::path> source_paths_;
  ChunkGrid grid_;
  bool is_chunked_ = false;
  bool is_mappable_ = false;
  Bytes decompression_bytes_ = 0;
  mutable std::atomic<int64_t> read_count_ = 0;
  mutable std::atomic<bool> is_mapped_ = false;  // once it is set, the members below are immutable
  mutable std::optional<ChunkMap> chunk_map_;
  mutable int64_t mapped_slice_count_ = 0;  // the slices before the first unwritten chunk
};

}  // namespace denoise::io
