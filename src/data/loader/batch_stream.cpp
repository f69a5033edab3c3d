#include "data/loader/batch_stream.h"

#include <ATen/ops/from_blob.h>
#include <torch/data/dataloader/stateless.h>
#include <torch/data/datasets/base.h>
#include <torch/data/samplers/sequential.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/error.h"
#include "platform/mapped_buffer.h"

namespace denoise::data {
namespace {

/// The offsets of the inputs and the targets of some samples in a buffer, in floats.
struct SlotLayout {
  /// `pixel_count` is the capacity for each channel.
  SlotLayout(SampleChannels sample_channels, int64_t pixel_count)
      : channels(sample_channels),
        target_offset(round_up(std::max<int64_t>(1, channels.input_count * pixel_count), 16)),
        float_count(target_offset +
                    round_up(std::max<int64_t>(1, channels.target_count * pixel_count), 16)) {}

  /// Loads `sample` as element `index` of `slot`.
  void load_sample(const Dataset& dataset, const Sample& sample, Extent extent,
                   std::span<float> slot, int64_t index) const {
    const auto get_image = [&](int64_t offset, int channel_count) {
      const int64_t element_count = channel_count * extent.get_pixel_count();
      return slot.subspan(offset + index * element_count, element_count);
    };
    dataset.load_sample(sample, extent, get_image(0, channels.input_count),
                        get_image(target_offset, channels.target_count));
  }

  /// Returns views of the inputs and the targets, which extend the lifetime of `storage`.
  [[nodiscard]] std::pair<at::Tensor, at::Tensor> create_views(
      std::span<float> slot, int sample_count, Extent extent,
      const std::shared_ptr<platform::MappedBuffer>& storage) const {
    const auto create_tensor = [&](int64_t offset, int channel_count) {
      return at::from_blob(
          &slot[offset], {sample_count, channel_count, extent.height, extent.width},
          [storage](void*) {}, at::TensorOptions(at::kFloat));
    };
    return {create_tensor(0, channels.input_count),
            create_tensor(target_offset, channels.target_count)};
  }

  SampleChannels channels;
  int64_t target_offset;
  int64_t float_count;
};

/// The maximum number of samples in one rank's shard of a batch.
int64_t count_local_samples(const SamplerOptions& options) {
  return ceil_div(std::min<int64_t>(options.batch_size, options.get_sample_count()),
                  options.shard.rank_count);
}

/// The layout of a ring buffer of batches, in floats. A batch is divided into jobs that workers
/// load in place. All workers therefore load the next batch, no collation is needed, and the memory
/// rarely grows with the worker count.
struct RingLayout {
  RingLayout(const SamplerOptions& options, int worker_count)
      : slot(options.channels,
             count_local_samples(options) * options.get_sample_extent().get_pixel_count()) {
    constexpr int64_t kPixelsPerJob = 1 << 17;  // about one slice, which amortizes a thread wakeup
    const int64_t sample_count = count_local_samples(options);
    const int64_t pixel_count = sample_count * options.get_sample_extent().get_pixel_count();
    jobs_per_batch =
        std::max<int64_t>(1, std::min(sample_count, ceil_div(pixel_count, kPixelsPerJob)));
    prefetch_batch_count = ceil_div(2 * worker_count, jobs_per_batch);
    slot_count = std::clamp<int64_t>(options.get_batch_count(), 1, prefetch_batch_count + 1);
  }

  [[nodiscard]] int64_t get_float_count() const { return slot_count * slot.float_count; }
  [[nodiscard]] std::span<float> get_slot(std::span<float> ring, int64_t batch_index) const {
    return ring.subspan(batch_index % slot_count * slot.float_count, slot.float_count);
  }

  SlotLayout slot;
  int64_t jobs_per_batch = 0;
  int64_t prefetch_batch_count = 0;  // in addition to the batch that the consumer is using
  int64_t slot_count = 0;            // a slot stores the inputs and targets of one batch
};

/// Adapts the jobs of a stream to LibTorch's loader: get(n) runs job n and returns its batch index.
class JobDataset : public torch::data::datasets::Dataset<JobDataset, int64_t> {
 public:
  JobDataset(std::shared_ptr<const data::Dataset> dataset, Sampler sampler,
             int64_t first_batch_index, const RingLayout& layout)
      : dataset_(std::move(dataset)),
        sampler_(std::move(sampler)),
        first_batch_index_(first_batch_index),
        layout_(layout) {}

  [[nodiscard]] std::optional<size_t> size() const override {
    const int64_t batch_count = sampler_.get_options().get_batch_count() - first_batch_index_;
    return std::max<int64_t>(0, batch_count) * layout_.jobs_per_batch;
  }

  int64_t get(size_t index) override {
    const int64_t batch_index =
        first_batch_index_ + static_cast<int64_t>(index) / layout_.jobs_per_batch;
    const int64_t job_index = static_cast<int64_t>(index) % layout_.jobs_per_batch;
    const auto [first_index, sample_count] = sampler_.get_local_range(batch_index);
    const Extent extent = sampler_.get_batch_extent(batch_index);
    for (int64_t local_index = job_index; local_index < sample_count;
         local_index += layout_.jobs_per_batch) {
      layout_.slot.load_sample(*dataset_, sampler_.get_sample(first_index + local_index), extent,
                               layout_.get_slot(ring_, batch_index), local_index);
    }
    return batch_index;
  }

  /// Requires that all jobs of the batch have completed.
  [[nodiscard]] Batch create_batch_view(int64_t batch_index) const {
    const Extent extent = sampler_.get_batch_extent(batch_index);
    const int sample_count = sampler_.get_local_range(batch_index).sample_count;
    auto [inputs, targets] = layout_.slot.create_views(layout_.get_slot(ring_, batch_index),
                                                       sample_count, extent, storage_);
    return {std::move(inputs), std::move(targets), batch_index,
            sampler_.get_global_range(batch_index).sample_count, sample_count};
  }

  [[nodiscard]] const RingLayout& get_layout() const { return layout_; }

 private:
  // LibTorch copies this object for each worker; the copies refer to one dataset and one ring.
  std::shared_ptr<const data::Dataset> dataset_;
  Sampler sampler_;
  int64_t first_batch_index_;
  RingLayout layout_;
  std::shared_ptr<platform::MappedBuffer> storage_ = std::make_shared<platform::MappedBuffer>();
  std::span<float> ring_ = storage_->reserve_floats(layout_.get_float_count());
};

/// The capacity of an on-demand stream for each channel.
int64_t get_on_demand_pixel_count(const SamplerOptions& options) {
  return std::max(kMaxOnDemandPixelCount, options.get_sample_extent().get_pixel_count());
}

double measure_seconds_since(std::chrono::steady_clock::time_point start_time) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_time).count();
}

using TorchLoader =
    torch::data::StatelessDataLoader<JobDataset, torch::data::samplers::SequentialSampler>;

}  // namespace

/// LibTorch returns jobs in order and enqueues one job for each that it returns. With the jobs of
/// `prefetch_batch_count` batches in flight, a slot is overwritten only after it has been consumed.
class BatchStream::Prefetcher {
 public:
  Prefetcher(const JobDataset& jobs, int worker_count)
      : jobs_(jobs),
        loader_(jobs, torch::data::samplers::SequentialSampler(*jobs.size()),
                torch::data::DataLoaderOptions(1)
                    .workers(worker_count)
                    .max_jobs(jobs.get_layout().prefetch_batch_count *
                              jobs.get_layout().jobs_per_batch)) {
    loader_.begin();  // enqueues the first jobs
  }

  // The workers must exit before the destruction of `loader_` begins.
  ~Prefetcher() { loader_.join(); }

  std::optional<Batch> read_next() {
    std::optional<std::vector<int64_t>> batch_indices;
    for (int64_t job_index = 0; job_index < jobs_.get_layout().jobs_per_batch; ++job_index) {
      try {
        batch_indices = loader_.next();
      } catch (const torch::data::WorkerException& error) {
        std::rethrow_exception(error.original_exception);
      }
      if (!batch_indices) return std::nullopt;
    }
    return jobs_.create_batch_view(batch_indices->front());
  }

 private:
  /// Exposes next(). LibTorch's iterator reads one job ahead, which would release a slot too early.
  struct JobLoader : TorchLoader {
    using TorchLoader::next;
    using TorchLoader::TorchLoader;
  };

  JobDataset jobs_;
  JobLoader loader_;
};

class BatchStream::OnDemandReader : public std::enable_shared_from_this<OnDemandReader> {
 public:
  OnDemandReader(std::shared_ptr<const Dataset> dataset, Sampler sampler, int64_t first_batch_index)
      : dataset_(std::move(dataset)),
        sampler_(std::move(sampler)),
        next_batch_index_(first_batch_index),
        layout_(sampler_.get_options().channels,
                get_on_demand_pixel_count(sampler_.get_options())) {}

  std::optional<Batch> read_next() {
    if (next_batch_index_ >= sampler_.get_options().get_batch_count()) return std::nullopt;
    const int64_t batch_index = next_batch_index_++;
    const auto read_samples = [reader = shared_from_this(), batch_index](int first_index,
                                                                         int sample_count) {
      return reader->load_samples(batch_index, first_index, sample_count);
    };
    return Batch{{},
                 {},
                 batch_index,
                 sampler_.get_global_range(batch_index).sample_count,
                 sampler_.get_local_range(batch_index).sample_count,
                 read_samples};
  }

  [[nodiscard]] double get_load_seconds() const { return load_seconds_; }

 private:
  std::pair<at::Tensor, at::Tensor> load_samples(int64_t batch_index, int first_index,
                                                 int sample_count) {
    const Extent extent = sampler_.get_batch_extent(batch_index);
    const int64_t max_sample_count =
        get_on_demand_pixel_count(sampler_.get_options()) / extent.get_pixel_count();
    if (sample_count > max_sample_count) {
      throw Error("Batch::read_samples: sample_count is {}, expected at most {}", sample_count,
                  max_sample_count);
    }
    const auto start_time = std::chrono::steady_clock::now();
    const int64_t sample_offset = sampler_.get_local_range(batch_index).first_index + first_index;
    for (int64_t index = 0; index < sample_count; ++index) {
      layout_.load_sample(*dataset_, sampler_.get_sample(sample_offset + index), extent, pixels_,
                          index);
    }
    load_seconds_ += measure_seconds_since(start_time);
    return layout_.create_views(pixels_, sample_count, extent, storage_);
  }

  std::shared_ptr<const Dataset> dataset_;
  Sampler sampler_;
  int64_t next_batch_index_;
  SlotLayout layout_;
  std::shared_ptr<platform::MappedBuffer> storage_ = std::make_shared<platform::MappedBuffer>();
  std::span<float> pixels_ = storage_->reserve_floats(layout_.float_count);
  double load_seconds_ = 0;
};

BatchStream::BatchStream() = default;

BatchStream BatchStream::open_on_demand(std::shared_ptr<const Dataset> dataset,
                                        const Sampler& sampler, int64_t first_batch_index) {
  BatchStream stream;
  stream.on_demand_reader_ =
      std::make_shared<OnDemandReader>(std::move(dataset), sampler, first_batch_index);
  return stream;
}

BatchStream::BatchStream(std::shared_ptr<const Dataset> dataset, const Sampler& sampler,
                         int64_t first_batch_index, int worker_count)
    : prefetcher_(
          std::make_unique<Prefetcher>(JobDataset(std::move(dataset), sampler, first_batch_index,
                                                  RingLayout(sampler.get_options(), worker_count)),
                                       worker_count)) {}

BatchStream::BatchStream(BatchStream&&) noexcept = default;
BatchStream& BatchStream::operator=(BatchStream&&) noexcept = default;
BatchStream::~BatchStream() = default;

std::optional<Batch> BatchStream::read_next() {
  if (on_demand_reader_) return on_demand_reader_->read_next();
  if (read_error_) std::rethrow_exception(read_error_);
  const auto start_time = std::chrono::steady_clock::now();
  std::optional<Batch> batch;
  try {
    if (prefetcher_) batch = prefetcher_->read_next();
  } catch (...) {
    read_error_ = std::current_exception();
    throw;
  }
  if (!batch) prefetcher_.reset();  // joins the workers, which frees their thread-local buffers
  wait_seconds_ += measure_seconds_since(start_time);
  return batch;
}

double BatchStream::get_wait_seconds() const {
  return on_demand_reader_ ? on_demand_reader_->get_load_seconds() : wait_seconds_;
}

Bytes BatchStream::compute_on_demand_bytes(const SamplerOptions& options) {
  return platform::MappedBuffer::compute_mapped_bytes(
      SlotLayout(options.channels, get_on_demand_pixel_count(options)).float_count);
}

Bytes BatchStream::compute_queue_bytes(const SamplerOptions& options, int worker_count) {
  return platform::MappedBuffer::compute_mapped_bytes(
      RingLayout(options, worker_count).get_float_count());
}

}  // namespace denoise::data
