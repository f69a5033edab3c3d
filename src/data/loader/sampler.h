#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "core/extent.h"
#include "data/dataset.h"

namespace denoise::data {

/// Selects the shard of each batch that this process loads.
struct BatchShard {
  int rank = 0;
  int rank_count = 1;
};

/// The channel counts of a sample.
struct SampleChannels {
  int input_count = 1;  // including the adjacent slices
  int target_count = 1;

  bool operator==(const SampleChannels&) const = default;
};

/// Defines the division of a dataset into batches.
struct SamplerOptions {
  int64_t slice_count = 0;
  Extent max_extent;   // the maximum height and width of the slices
  int batch_size = 1;  // over all ranks
  int patch_size = 0;  // in pixels; 0 selects full slices
  int patches_per_slice = 1;
  bool shuffle = false;
  bool augment = false;
  uint64_t seed = 0;
  BatchShard shard{};

  /// If positive, a shuffled epoch visits the slices in groups of at most this size, and samples
  /// all patches of one group before the next group.
  int64_t group_size = 0;

  /// Required if the slices differ in extent. Without patches, each rank's shard of a batch must
  /// then be a single slice.
  std::function<Extent(int64_t slice_index)> get_slice_extent{};
  SampleChannels channels{};

  [[nodiscard]] Extent get_sample_extent() const {
    return patch_size > 0 ? Extent{patch_size, patch_size} : max_extent;
  }
  [[nodiscard]] int64_t get_sample_count() const {
    return slice_count * (patch_size > 0 ? patches_per_slice : 1);
  }
  [[nodiscard]] int64_t get_batch_count() const {
    return (get_sample_count() + batch_size - 1) / batch_size;
  }
};

/// Consecutive samples of an epoch.
struct SampleIndexRange {
  int64_t first_index = 0;
  int sample_count = 0;
};

/// Computes the samples of an epoch as a pure function of seed, epoch and sample index, so its
/// memory does not depend on the dataset's size. Thread-safe.
class Sampler {
 public:
  Sampler(SamplerOptions options, int epoch) : options_(std::move(options)), epoch_(epoch) {}

  [[nodiscard]] const SamplerOptions& get_options() const { return options_; }

  [[nodiscard]] Sample get_sample(int64_t sample_index) const;

  /// Returns the extent of the images in this rank's shard of a batch.
  [[nodiscard]] Extent get_batch_extent(int64_t batch_index) const;

  /// Returns the samples of a batch over all ranks.
  [[nodiscard]] SampleIndexRange get_global_range(int64_t batch_index) const;

  /// Returns this rank's shard of a batch, which may be empty.
  [[nodiscard]] SampleIndexRange get_local_range(int64_t batch_index) const;

 private:
  [[nodiscard]] int64_t compute_slice_index(int64_t sample_index) const;

  SamplerOptions options_;
  int epoch_;
};

}  // namespace denoise::data
