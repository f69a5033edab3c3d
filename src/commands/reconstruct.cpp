#include "commands/reconstruct.h"

#include <spdlog/spdlog.h>

#include <vector>

#include "commands/for_each_slice.h"
#include "commands/output_file.h"
#include "core/error.h"
#include "data/content_hash.h"
#include "data/sources/lodopab_files.h"
#include "data/transforms/reconstruction_reader.h"
#include "engine/device.h"
#include "io/hdf5/reader.h"
#include "io/hdf5/writer.h"

namespace denoise::commands {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFbpProvenancePrefix = "FBP";

struct ReconstructionJob {
  std::unique_ptr<data::ReconstructionReader> reader;
  OutputFile output;
};

ReconstructionJob create_reconstruction_job(const fs::path& input_path, const fs::path& output_path,
                                            const std::shared_ptr<const ct::Fbp>& fbp) {
  const std::shared_ptr<const io::SliceReader> sinograms = data::open_observations(input_path);
  const Hasher cache_key =
      data::compute_reconstruction_key(data::hash_file_identity(input_path, *sinograms), *fbp);
  std::string provenance =
      fmt::format("{} ({}) of {} [{}]", kFbpProvenancePrefix, fbp->get_description(),
                  input_path.filename().string(), cache_key.get_hex_digest());
  if (sinograms->get_slice_count() < io::open_hdf5_reader(input_path)->get_slice_count()) {
    provenance += fmt::format(", first {} slices", sinograms->get_slice_count());
  }
  return {std::make_unique<data::ReconstructionReader>(sinograms, fbp), {output_path, provenance}};
}

std::vector<ReconstructionJob> plan_file_reconstruction(const fs::path& input_path,
                                                        const fs::path& output_path,
                                                        const std::shared_ptr<const ct::Fbp>& fbp) {
  if (fs::is_directory(output_path) || !output_path.has_filename()) {
    throw InputError("the output {} is a directory, expected a file such as {} for an input file",
                     output_path.string(), (output_path / "fbp.hdf5").string());
  }
  std::vector<ReconstructionJob> jobs;
  jobs.push_back(create_reconstruction_job(input_path, output_path, fbp));
  OutputFile& output = jobs.back().output;
  // An explicitly named output replaces a different reconstruction, which is cheap to recompute.
  const std::string existing_provenance = io::read_hdf5_provenance(output_path).value_or("");
  if (existing_provenance == output.provenance ||
      !existing_provenance.starts_with(kFbpProvenancePrefix)) {
    acquire_output_file(output);
  } else {
    lock_output_file(output);
  }
  return jobs;
}

std::vector<ReconstructionJob> plan_directory_reconstruction(
    const fs::path& input_directory, const fs::path& output_directory,
    const std::shared_ptr<const ct::Fbp>& fbp) {
  const data::LodopabDirectory lodopab_directory(input_directory);
  std::vector<ReconstructionJob> jobs;
  for (const auto& [split_name, files] : lodopab_directory.splits) {
    for (const auto& [shard_index, path] : files.observation_paths) {
      const std::string file_name = data::format_shard_name("fbp", split_name, shard_index);
      jobs.push_back(create_reconstruction_job(path, output_directory / file_name, fbp));
    }
  }
  if (jobs.empty()) {
    throw InputError("{} contains no observation files, expected observation_SPLIT_NNN.hdf5{}",
                     input_directory.string(), lodopab_directory.archive_hint);
  }
  std::vector<OutputFile*> outputs;
  outputs.reserve(jobs.size());
  for (ReconstructionJob& job : jobs) outputs.push_back(&job.output);
  acquire_output_directory(output_directory, outputs);
  return jobs;
}

}  // namespace

void run_reconstruct(const fs::path& input_path, const fs::path& output_path,
                     const config::Settings& settings) {
  distributed::SingleProcessCommunicator communicator;
  engine::initialize_device(settings.engine, communicator);
  const std::shared_ptr<const ct::Fbp> fbp =
      ct::create_fbp(settings.fbp, engine::select_gpu_index(settings.engine.device, communicator));
  const auto jobs = fs::is_directory(input_path)
                        ? plan_directory_reconstruction(input_path, output_path, fbp)
                        : plan_file_reconstruction(input_path, output_path, fbp);
  int64_t total_slice_count = 0;
  int64_t completed_slice_count = 0;
  Bytes output_bytes = 0;
  for (const ReconstructionJob& job : jobs) {
    const int64_t slice_count = job.reader->get_slice_count();
    total_slice_count += slice_count;
    completed_slice_count += job.output.is_complete ? slice_count : 0;
    output_bytes += slice_count * job.reader->get_extent().get_pixel_count() * Bytes{sizeof(float)};
  }
  spdlog::info("Reconstructing into {} ({}) with {}; {} of {} slices are already complete",
               output_path.string(), format_bytes(output_bytes), fbp->get_description(),
               completed_slice_count, total_slice_count);

  platform::ProgressBar progress_bar("reconstruct", total_slice_count, "slices",
                                     completed_slice_count);
  for (const ReconstructionJob& job : jobs) {
    if (job.output.is_complete) continue;
    const io::SliceReader& reader = *job.reader;
    const int64_t slice_count = reader.get_slice_count();
    io::Hdf5Writer writer(job.output.path, slice_count, reader.get_extent(), job.output.provenance);
    for_each_slice(slice_count, progress_bar, completed_slice_count, [&](int64_t slice_index) {
      std::vector<float> image(reader.get_extent().get_pixel_count());
      reader.read_slice(slice_index, image);
      writer.write_slice(slice_index, image);
    });
    writer.commit();
  }
}

}  // namespace denoise::commands
