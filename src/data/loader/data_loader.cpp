#include "data/loader/data_loader.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "data/cache/lru_cache.h"
#include "data/sources/lodopab_pipeline.h"

namespace denoise::data {
namespace {

struct ExtentSummary {
  Extent max_extent;
  bool has_mixed_extents = false;
  int min_side = kMaxImageSide + 1;
  int64_t min_side_reader_index = 0;
};

ExtentSummary summarize_extents(const Dataset& dataset) {
  ExtentSummary summary;
  for (int64_t slice_index = 0; slice_index < dataset.size(); ++slice_index) {
    const Extent extent = dataset.get_slice_extent(slice_index);
    if (slice_index > 0 && extent != summary.max_extent) summary.has_mixed_extents = true;
    summary.max_extent = {std::max(summary.max_extent.height, extent.height),
                          std::max(summary.max_extent.width, extent.width)};
    if (const int side = std::min(extent.height, extent.width); side < summary.min_side) {
      summary.min_side = side;
      summary.min_side_reader_index = dataset.get_reader_index(slice_index);
    }
  }
  return summary;
}

/// Enforces the contract of DataSource::open_split(), which a program may implement.
std::shared_ptr<const Dataset> open_checked_split(const DataSource& source, Split split) {
  auto dataset = std::make_shared<const Dataset>(source.open_split(split, std::nullopt));
  const char* split_name = split == Split::kTrain ? "train" : "validation";
  const int64_t input_count = dataset->inputs ? dataset->inputs->get_slice_count() : 0;
  const int64_t target_count = dataset->targets ? dataset->targets->get_slice_count() : 0;
  if (input_count == 0 || input_count != target_count) {
    throw InputError("the {} split has {} inputs and {} targets, expected equal, positive counts",
                     split_name, input_count, target_count);
  }
  for (int64_t slice_index = 0; slice_index < dataset->size(); ++slice_index) {
    const int64_t reader_index = dataset->get_reader_index(slice_index);
    if (reader_index < 0 || reader_index >= input_count) {
      throw InputError("the subset of the {} split contains index {}, expected 0 to {}", split_name,
                       reader_index, input_count - 1);
    }
    const Extent input_extent = dataset->inputs->get_slice_extent(reader_index);
    const Extent target_extent = dataset->targets->get_slice_extent(reader_index);
    if (input_extent == target_extent) continue;
    throw InputError("target {} of the {} split is {} x {}, expected {} x {} to match its input",
                     reader_index, split_name, target_extent.height, target_extent.width,
                     input_extent.height, input_extent.width);
  }
  return dataset;
}

SampleChannels get_sample_channels(const Dataset& dataset) {
  return {dataset.get_input_channel_count(), dataset.targets->get_channel_count()};
}

std::function<Extent(int64_t)> create_extent_lookup(std::shared_ptr<const Dataset> dataset) {
  return [captured_dataset = std::move(dataset)](int64_t slice_index) {
    return captured_dataset->get_slice_extent(slice_index);
  };
}

void check_mixed_extent_patch(int patch_size, const Dataset& dataset,
                              const ExtentSummary& summary) {
  if (!summary.has_mixed_extents || (patch_size > 0 && patch_size <= summary.min_side)) return;
  const Extent extent = dataset.inputs->get_slice_extent(summary.min_side_reader_index);
  throw InputError(
      "`data.patch` is {}, expected 1 to {}, because the images differ in size and {} is {} x {}",
      patch_size, summary.min_side, dataset.inputs->describe_slice(summary.min_side_reader_index),
      extent.height, extent.width);
}

SamplerOptions create_training_options(const DataOptions& data_options,
                                       const LoaderOptions& loader_options, int64_t slice_count,
                                       Extent max_extent, SampleChannels channels) {
  if (const int side = std::min(max_extent.height, max_extent.width);
      data_options.patch_size > side) {
    throw InputError(
        "`data.patch` is {}, expected at most {} for slices of {} x {}; 0 trains on full slices",
        data_options.patch_size, side, max_extent.height, max_extent.width);
  }
  return {.slice_count = slice_count,
          .max_extent = max_extent,
          .batch_size = loader_options.batch_size,
          .patch_size = data_options.patch_size,
          .patches_per_slice = data_options.patches_per_slice,
          .shuffle = true,
          .augment = data_options.augment,
          .seed = loader_options.seed,
          .shard = loader_options.shard,
          .channels = channels};
}

SamplerOptions create_validation_options(int64_t slice_count, Extent max_extent,
                                         SampleChannels channels, BatchShard shard) {
  return {.slice_count = slice_count,
          .max_extent = max_extent,
          .batch_size = compute_validation_batch_size(max_extent) * shard.rank_count,
          .shard = shard,
          .channels = channels};
}

/// A slice with fresh noise stays in an LRU cache until all its patches are sampled. The group size
/// bounds that cache, and is large enough for well-shuffled batches.
int64_t compute_fresh_noise_group_size(const SamplerOptions& options) {
  constexpr int64_t kMaxGroupSize = 128;
  const bool has_multiple_patches = options.get_sample_count() > options.slice_count;
  return has_multiple_patches ? std::min(kMaxGroupSize, options.slice_count) : 0;
}

/// Without workers, the calling thread reads.
int count_reader_threads(int worker_count) { return std::max(1, worker_count); }

bool exceeds_queue_limit(const SamplerOptions& options, int worker_count, Bytes max_queue_bytes) {
  return BatchStream::compute_queue_bytes(options, worker_count) > max_queue_bytes;
}

LoaderFootprint create_footprint(const SamplerOptions& training_options,
                                 const SamplerOptions& validation_options, int worker_count,
                                 Bytes max_queue_bytes, Bytes reader_bytes) {
  constexpr Bytes kThreadOverheadBytes = 512 * kKiB;  // resident stack and malloc arena
  const bool is_on_demand = exceeds_queue_limit(training_options, worker_count, max_queue_bytes);
  const Bytes training_bytes =
      is_on_demand ? BatchStream::compute_on_demand_bytes(training_options)
                   : BatchStream::compute_queue_bytes(training_options, worker_count);
  const Bytes validation_bytes = BatchStream::compute_queue_bytes(
      validation_options,
      exceeds_queue_limit(validation_options, worker_count, max_queue_bytes) ? 0 : worker_count);
  const Bytes lru_cache_bytes =
      LruCache::compute_size_bytes(training_options.max_extent, training_options.group_size);
  return {
      {{"loader queue", std::max(training_bytes, validation_bytes)},
       {"reading and FBP", reader_bytes + worker_count * kThreadOverheadBytes + lru_cache_bytes}},
      is_on_demand};
}

}  // namespace

int compute_validation_batch_size(Extent extent) {
  constexpr int64_t kMaxPixelCount = int64_t{1} << 20;
  constexpr int64_t kMaxBatchSize = 4;
  return static_cast<int>(std::clamp<int64_t>(
      kMaxPixelCount / std::max<int64_t>(extent.get_pixel_count(), 1), 1, kMaxBatchSize));
}

DataLoader::DataLoader(std::shared_ptr<const DataSource> source, const DataOptions& data_options,
                       const LoaderOptions& loader_options)
    : source_(std::move(source)),
      metadata_(source_->get_metadata()),
      training_dataset_(open_checked_split(*source_, Split::kTrain)),
      validation_dataset_(open_checked_split(*source_, Split::kValidation)),
      worker_count_(data_options.worker_count),
      max_queue_bytes_(loader_options.max_queue_bytes) {
  const SampleChannels channels = get_sample_channels(*training_dataset_);
  if (const SampleChannels validation_channels = get_sample_channels(*validation_dataset_);
      validation_channels != channels) {
    throw InputError(
        "the validation split has {} input and {} target channels, expected {} and {} as in the "
        "train split",
        validation_channels.input_count, validation_channels.target_count, channels.input_count,
        channels.target_count);
  }
  const ExtentSummary training_extents = summarize_extents(*training_dataset_);
  check_mixed_extent_patch(data_options.patch_size, *training_dataset_, training_extents);
  training_options_ =
      create_training_options(data_options, loader_options, training_dataset_->size(),
                              training_extents.max_extent, channels);
  if (training_extents.has_mixed_extents) {
    training_options_.get_slice_extent = create_extent_lookup(training_dataset_);
  } else if (metadata_.has_fresh_noise && training_dataset_->inputs->get_channel_count() == 1) {
    training_options_.group_size = compute_fresh_noise_group_size(training_options_);
  }

  const ExtentSummary validation_extents = summarize_extents(*validation_dataset_);
  validation_options_ = create_validation_options(
      validation_dataset_->size(), validation_extents.max_extent, channels, loader_options.shard);
  if (validation_extents.has_mixed_extents) {
    validation_options_.get_slice_extent = create_extent_lookup(validation_dataset_);
    validation_options_.batch_size = loader_options.shard.rank_count;
  }
}

LoaderFootprint DataLoader::compute_footprint() const {
  const int thread_count = count_reader_threads(worker_count_);
  const auto compute_workspace_bytes = [thread_count](const Dataset& dataset) {
    return dataset.inputs->get_workspace_bytes(thread_count) +
           dataset.targets->get_workspace_bytes(thread_count);
  };
  Bytes workspace_bytes = 0;
  Bytes total_index_bytes = 0;
  for (const Dataset* dataset : {training_dataset_.get(), validation_dataset_.get()}) {
    workspace_bytes = std::max(workspace_bytes, compute_workspace_bytes(*dataset));
    total_index_bytes += dataset->inputs->get_index_bytes() + dataset->targets->get_index_bytes();
  }
  if (metadata_.has_fresh_noise) {
    workspace_bytes =
        std::max(workspace_bytes, compute_workspace_bytes(source_->open_split(Split::kTrain, 0)));
  }
  return create_footprint(training_options_, validation_options_, worker_count_, max_queue_bytes_,
                          workspace_bytes + total_index_bytes);
}

LoaderFootprint DataLoader::estimate_footprint(const DataOptions& data_options,
                                               const ct::FbpOptions& fbp_options,
                                               const LoaderOptions& loader_options, Extent extent) {
  const SampleChannels channels{
      data_options.input_channel_count * data_options.get_stacked_slice_count(),
      data_options.target_channel_count};
  SamplerOptions training_options = create_training_options(
      data_options, loader_options, kLodopabTrainSliceCount, extent, channels);
  if (data_options.noise_mode == NoiseMode::kFresh && !data_options.is_paired()) {
    training_options.group_size = compute_fresh_noise_group_size(training_options);
  }
  const int worker_count = data_options.worker_count;
  return create_footprint(
      training_options,
      create_validation_options(kLodopabValidationSliceCount, extent, channels, {}), worker_count,
      loader_options.max_queue_bytes,
      estimate_lodopab_workspace_bytes(data_options, fbp_options,
                                       count_reader_threads(worker_count)));
}

std::shared_ptr<const Dataset> DataLoader::open_epoch_dataset(int epoch) const {
  if (!metadata_.has_fresh_noise) return training_dataset_;
  if (!epoch_dataset_ || cached_epoch_ != epoch) {
    Dataset dataset = source_->open_split(Split::kTrain, epoch);
    if (training_options_.group_size > 0) {
      dataset.inputs = std::make_shared<LruCache>(dataset.inputs, training_options_.group_size);
    }
    epoch_dataset_ = std::make_shared<Dataset>(std::move(dataset));
    cached_epoch_ = epoch;
  }
  return epoch_dataset_;
}

BatchStream DataLoader::open_training_stream(int epoch, int64_t first_batch_index) const {
  source_->prefault_workspaces();
  const Sampler sampler(training_options_, epoch);
  if (exceeds_queue_limit(training_options_, worker_count_, max_queue_bytes_)) {
    return BatchStream::open_on_demand(open_epoch_dataset(epoch), sampler, first_batch_index);
  }
  return {open_epoch_dataset(epoch), sampler, first_batch_index, worker_count_};
}

BatchStream DataLoader::open_validation_stream() const {
  const bool is_prefetch_enabled =
      !exceeds_queue_limit(validation_options_, worker_count_, max_queue_bytes_);
  return {validation_dataset_, Sampler(validation_options_, 0), 0,
          is_prefetch_enabled ? worker_count_ : 0};
}

}  // namespace denoise::data
