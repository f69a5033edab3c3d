#include "commands/simulate.h"

#include <spdlog/fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "commands/for_each_slice.h"
#include "commands/output_file.h"
#include "commands/simulate_inputs.h"
#include "commands/simulate_scale.h"
#include "commands/simulate_splits.h"
#include "core/error.h"
#include "ct/geometry.h"
#include "ct/projector.h"
#include "data/sources/lodopab_files.h"
#include "engine/device.h"
#include "io/concat_reader.h"
#include "io/hdf5/writer.h"
#include "platform/files.h"

namespace denoise::commands {
namespace {

/// The two output files of one shard.
struct SimulationJob {
  std::shared_ptr<const io::SliceReader> split_reader;
  uint64_t split_seed;
  int64_t first_slice_index;  // in `split_reader`
  int64_t slice_count;
  OutputFile target_file;
  OutputFile observation_file;

  [[nodiscard]] bool is_complete() const {
    return target_file.is_complete && observation_file.is_complete;
  }
};

/// `output_files` points into the deques, whose elements have stable addresses.
struct SimulationPlan {
  std::deque<SimulationJob> jobs;
  std::deque<OutputFile> patient_lists;
  std::vector<OutputFile*> output_files;

  void add_split(const std::string& split_name, const SimulationInput& input,
                 const SimulateOptions& options, uint64_t seed) {
    const auto reader = std::make_shared<io::ConcatReader>(input.normalized_readers);
    const int64_t slice_count = reader->get_slice_count();
    const uint64_t split_seed = Hasher().update(seed).update(split_name).get_digest();
    const auto format_provenance = [&](const Hasher& hasher) {
      return fmt::format("Simulated with {} photons and seed {} [{}]", options.photon_count, seed,
                         hasher.get_hex_digest());
    };
    for (int64_t first_index = 0; first_index < slice_count; first_index += data::kSlicesPerShard) {
      const int shard_index = static_cast<int>(first_index / data::kSlicesPerShard);
      const auto create_output_file = [&](const char* prefix) {
        return OutputFile{.path = options.output_directory /
                                  data::format_shard_name(prefix, split_name, shard_index),
                          .provenance = format_provenance(input.content_hasher),
                          .legacy_provenance = format_provenance(input.legacy_hasher)};
      };
      jobs.push_back({reader, split_seed, first_index,
                      std::min<int64_t>(data::kSlicesPerShard, slice_count - first_index),
                      create_output_file("ground_truth"), create_output_file("observation")});
      output_files.insert(output_files.end(),
                          {&jobs.back().target_file, &jobs.back().observation_file});
    }
    const bool has_patient_ids = std::ssize(input.patient_ids) == slice_count;
    spdlog::info("The {} split has {} slices{}", split_name, slice_count,
                 has_patient_ids ? "" : " and no patient IDs");
    if (!has_patient_ids) return;
    patient_lists.push_back(
        {options.output_directory / fmt::format("patient_ids_rand_{}.csv", split_name),
         fmt::format("{}\n", fmt::join(input.patient_ids, "\n")),
         OutputFile::ProvenanceStorage::kContent});
    output_files.push_back(&patient_lists.back());
  }
};

void simulate_shard(const SimulationJob& job, double photon_count,
                    platform::ProgressBar& progress_bar, int64_t& completed_slice_count) {
  io::Hdf5Writer target_writer(job.target_file.path, job.slice_count, ct::kImageExtent,
                               job.target_file.provenance);
  io::Hdf5Writer observation_writer(job.observation_file.path, job.slice_count, ct::kSinogramExtent,
                                    job.observation_file.provenance);
  for_each_slice(job.slice_count, progress_bar, completed_slice_count, [&](int64_t local_index) {
    const int64_t slice_index = job.first_slice_index + local_index;
    const Rect crop =
        io::compute_center_crop(job.split_reader->get_slice_extent(slice_index), ct::kImageSize);
    std::vector<float> image(ct::kImageExtent.get_pixel_count());
    std::vector<float> sinogram(ct::kSinogramExtent.get_pixel_count());
    io::read_finite_region(*job.split_reader, slice_index, crop, image);
    ct::forward_project(image, sinogram);
    Random random({job.split_seed, static_cast<uint64_t>(slice_index)});
    ct::add_photon_noise(sinogram, photon_count, random);
    target_writer.write_slice(local_index, image);
    observation_writer.write_slice(local_index, sinogram);
  });
  target_writer.commit();
  observation_writer.commit();
}

void validate_simulate_options(const SimulateOptions& options) {
  constexpr double kMaxPhotonCount = 1e12;
  if (!std::isfinite(options.photon_count) || options.photon_count < 1 ||
      options.photon_count > kMaxPhotonCount) {
    throw InputError("--photons is {}, expected a number from 1 to {:g}", options.photon_count,
                     kMaxPhotonCount);
  }
  if (!options.split_name.empty() &&
      std::ranges::count(kSimulatedSplitNames, options.split_name) == 0) {
    throw InputError("--part is `{}`, expected one of {}", options.split_name,
                     fmt::join(kSimulatedSplitNames, ", "));
  }
  if (is_within_directory(options.output_directory, options.input_path)) {
    throw InputError("the output {} is inside the input {}; choose another directory",
                     options.output_directory.string(), options.input_path.string());
  }
}

}  // namespace

void run_simulate(const SimulateOptions& options, const config::Settings& settings) {
  validate_simulate_options(options);
  distributed::SingleProcessCommunicator communicator;
  engine::initialize_threads(settings.engine, communicator);
  const data::ValueRange& value_range = settings.data.value_range;
  const SimulationInputs inputs =
      open_simulation_inputs(options.input_path, options.split_name, value_range);
  for (const auto& [split_name, input] : inputs) check_attenuation_scale(input.stacks, value_range);
  SimulationPlan plan;
  for (const auto& [split_name, input] : inputs) {
    plan.add_split(split_name, input, options, settings.seed);
  }
  acquire_output_directory(options.output_directory, plan.output_files);

  int64_t total_slice_count = 0;
  int64_t completed_slice_count = 0;
  for (const SimulationJob& job : plan.jobs) {
    total_slice_count += job.slice_count;
    completed_slice_count += job.is_complete() ? job.slice_count : 0;
  }
  const Bytes output_bytes =
      total_slice_count *
      (ct::kImageExtent.get_pixel_count() + ct::kSinogramExtent.get_pixel_count()) *
      Bytes{sizeof(float)};
  spdlog::info("Simulating {:g} photons per bin into {} ({}); {} of {} slices are already complete",
               options.photon_count, options.output_directory.string(), format_bytes(output_bytes),
               completed_slice_count, total_slice_count);
  platform::ProgressBar progress_bar("simulate", total_slice_count, "slices",
                                     completed_slice_count);
  for (const SimulationJob& job : plan.jobs) {
    if (!job.is_complete())
      simulate_shard(job, options.photon_count, progress_bar, completed_slice_count);
  }
  for (const OutputFile& patient_list : plan.patient_lists) {
    if (patient_list.is_complete) continue;
    platform::write_file_atomically(patient_list.path, patient_list.provenance);
  }
}

}  // namespace denoise::commands
