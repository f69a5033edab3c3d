#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "core/extent.h"
#include "core/memory_reservation.h"
#include "ct/options.h"
#include "data/loader/batch_stream.h"
#include "data/loader/sampler.h"
#include "data/options.h"
#include "data/sources/data_source.h"

namespace denoise::data {

/// The parameters of a loader that are outside the `data` section of a configuration.
struct LoaderOptions {
  int batch_size = 1;  // training samples over all ranks
  uint64_t seed = 0;   // of the order, the crops and the augmentation
  BatchShard shard{};
  /// If a stream's queue would be larger, training loads on demand and validation does not
  /// prefetch.
  Bytes max_queue_bytes = std::numeric_limits<Bytes>::max();
};

/// The peak host memory of a loader, with one stream open at a time.
struct LoaderFootprint {
  std::vector<MemoryReservation> reservations;
  bool is_on_demand = false;  // of the training streams
};

/// Returns the maximum number of validation slices of `extent` in one rank's batch.
int compute_validation_batch_size(Extent extent);

/// Divides the splits of a DataSource into batches. Use it from one thread at a time.
class DataLoader {
 public:
  /// Uses `patch_size`, `patches_per_slice`, `augment` and `worker_count` of `data_options`. Throws
  /// InputError for an empty or inconsistent split, and if `patch_size` exceeds a slice.
  DataLoader(std::shared_ptr<const DataSource> source, const DataOptions& data_options,
             const LoaderOptions& loader_options);

  [[nodiscard]] const DatasetMetadata& get_metadata() const { return metadata_; }

  /// Return the splits without an epoch; see DataSource::open_split().
  [[nodiscard]] const Dataset& get_training_dataset() const { return *training_dataset_; }
  [[nodiscard]] const Dataset& get_validation_dataset() const { return *validation_dataset_; }

  /// Returns the number of slices or patches in a training epoch, over all ranks.
  [[nodiscard]] int64_t get_samples_per_epoch() const {
    return training_options_.get_sample_count();
  }
  [[nodiscard]] int64_t get_batches_per_epoch() const {
    return training_options_.get_batch_count();
  }

  /// Returns the extent of a patch, or of a slice if there are no patches.
  [[nodiscard]] Extent get_training_extent() const { return training_options_.get_sample_extent(); }

  [[nodiscard]] SampleChannels get_channels() const { return training_options_.channels; }

  /// Returns the maximum height and width of the validation slices. A batch has a single extent.
  [[nodiscard]] Extent get_validation_extent() const {
    return validation_options_.get_sample_extent();
  }

  [[nodiscard]] LoaderFootprint compute_footprint() const;

  /// Estimates compute_footprint() for LoDoPaB-CT's slice counts and slices of `extent`,
  /// without opening a file.
  static LoaderFootprint estimate_footprint(const DataOptions& data_options,
                                            const ct::FbpOptions& fbp_options,
                                            const LoaderOptions& loader_options, Extent extent);

  /// Streams the batches of `epoch` from `first_batch_index`. Order, crops, augmentation and fresh
  /// noise depend only on the seed, the epoch and the sample index.
  [[nodiscard]] BatchStream open_training_stream(int epoch, int64_t first_batch_index = 0) const;

  /// Streams each validation slice once, uncropped and in order.
  [[nodiscard]] BatchStream open_validation_stream() const;

 private:
  [[nodiscard]] std::shared_ptr<const Dataset> open_epoch_dataset(int epoch) const;

  std::shared_ptr<const DataSource> source_;
  DatasetMetadata metadata_;
  std::shared_ptr<const Dataset> training_dataset_;
  std::shared_ptr<const Dataset> validation_dataset_;
  SamplerOptions training_options_;
  SamplerOptions validation_options_;
  int worker_count_;
  Bytes max_queue_bytes_;

  // The most recently opened epoch. A second stream of that epoch reuses its LRU cache.
  mutable std::shared_ptr<const Dataset> epoch_dataset_;
  mutable int cached_epoch_ = 0;
};

}  // namespace denoise::data
