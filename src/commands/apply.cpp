#include "commands/apply.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <numeric>

#include "commands/apply_jobs.h"
#include "distributed/communicator.h"
#include "engine/device.h"
#include "inference/predictor.h"
#include "platform/host_resources.h"
#include "platform/parallel.h"
#include "platform/progress_bar.h"

namespace denoise::commands {
namespace {

/// An incomplete job. Slice indices refer to the concatenated inputs of all pending jobs.
struct PendingJob {
  const ApplyJob* job;
  int64_t begin_index;
  std::unique_ptr<io::SliceWriter> writer{};  // exists from the first slice to the last

  [[nodiscard]] int64_t get_end_index() const {
    return begin_index + job->input.stack.reader->get_slice_count();
  }

  void write_slice(int64_t slice_index, std::span<const float> pixels) {
    const io::Stack& source = job->input.stack;
    if (!writer) {
      writer = source.format->create_writer(source, job->output.path, job->output.provenance);
    }
    writer->write_slice(slice_index - begin_index, pixels);
    if (slice_index + 1 < get_end_index()) return;
    job->output.lock->check_ownership();
    writer->commit();
    writer.reset();
  }
};

/// Writes the files of a batch concurrently, and the slices of each file in order.
void write_predictions(const inference::PredictionBatch& batch, std::span<PendingJob> jobs) {
  const int64_t begin_index = batch.slice_indices.front();
  const int64_t end_index = batch.slice_indices.back() + 1;
  const std::span batch_jobs(
      std::ranges::upper_bound(jobs, begin_index, {}, &PendingJob::get_end_index),
      std::ranges::lower_bound(jobs, end_index, {}, &PendingJob::begin_index));
  platform::parallel_for(static_cast<int>(batch_jobs.size()), [&](int job_index) {
    PendingJob& job = batch_jobs[job_index];
    for (int64_t index = std::max(begin_index, job.begin_index);
         index < std::min(end_index, job.get_end_index()); ++index) {
      job.write_slice(index, batch.get_output(index - begin_index));
    }
  });
}

/// A writer buffers up to two slices while it encodes one. A DICOM writer buffers two copies of its
/// file, and a batch can end one such file and begin the next.
inference::CallerMemory estimate_writer_memory(const std::vector<PendingJob>& jobs,
                                               Extent max_extent, int channel_count) {
  const int64_t pixel_count = max_extent.get_pixel_count();
  inference::CallerMemory memory{.per_slice_bytes =
                                     2 * pixel_count * channel_count * Bytes{sizeof(float)}};
  for (const PendingJob& pending_job : jobs) {
    if (pending_job.job->output.provenance_storage != OutputFile::ProvenanceStorage::kDicom)
      continue;
    const Bytes file_bytes = (pending_job.get_end_index() - pending_job.begin_index) * pixel_count *
                             Bytes{sizeof(uint16_t)};
    memory.fixed_bytes = std::max(memory.fixed_bytes, 2 * 2 * file_bytes);
  }
  return memory;
}

}  // namespace

void run_apply(const ModelContext& context, const ApplyOptions& options) {
  context.check_psnr_improvement();
  const config::Settings& settings = context.get_settings();
  distributed::SingleProcessCommunicator communicator;
  engine::initialize_threads(settings.engine, communicator);

  const std::vector<ApplyJob> jobs = create_apply_jobs(context, options);
  std::vector<PendingJob> pending_jobs;
  std::vector<inference::ModelInput> inputs;
  int64_t completed_slice_count = 0;
  int64_t pending_slice_count = 0;
  for (const ApplyJob& job : jobs) {
    const int64_t slice_count = job.input.stack.reader->get_slice_count();
    if (job.output.is_complete) {
      completed_slice_count += slice_count;
      continue;
    }
    pending_jobs.push_back({&job, pending_slice_count});
    inputs.push_back(job.input);
    pending_slice_count += slice_count;
  }
  const int64_t total_slice_count = completed_slice_count + pending_slice_count;
  spdlog::info("Denoising into {}; {} of {} slices are already complete",
               options.output_path.string(), completed_slice_count, total_slice_count);
  if (pending_slice_count == 0) return;

  std::vector<int64_t> slice_indices(pending_slice_count);
  std::iota(slice_indices.begin(), slice_indices.end(), 0);
  const inference::InputSequence sequence(std::move(inputs));
  inference::Predictor predictor(
      context.get_model(), sequence, settings.engine, settings.inference,
      estimate_writer_memory(
          pending_jobs, sequence.get_reader().get_extent(),
          std::max(settings.data.input_channel_count, settings.data.target_channel_count)));
  platform::ProgressBar progress_bar("apply", total_slice_count, "slices", completed_slice_count);
  predictor.predict_slices(slice_indices, [&](const inference::PredictionBatch& batch) {
    write_predictions(batch, pending_jobs);
    completed_slice_count += std::ssize(batch.slice_indices);
    progress_bar.update(completed_slice_count);
  });
  spdlog::info("Denoised {} slices; peak host memory {}", pending_slice_count,
               format_bytes(platform::query_peak_resident_bytes()));
}

}  // namespace denoise::commands
