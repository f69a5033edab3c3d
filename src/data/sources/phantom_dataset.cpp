#include "data/sources/phantom_dataset.h"

#include <algorithm>
#include <vector>

#include "core/error.h"
#include "core/hasher.h"
#include "ct/geometry.h"
#include "ct/noise.h"
#include "ct/phantom.h"
#include "ct/projector.h"
#include "data/sources/lodopab_files.h"
#include "io/hdf5/writer.h"
#include "platform/parallel.h"

namespace denoise::data {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPhantomProvenance = "phantoms";

void write_phantom_split(const fs::path& output_directory, const std::string& split_name,
                         int total_slice_count, uint64_t seed,
                         const std::function<void(int)>& report_progress) {
  const uint64_t split_hash = Hasher().update(split_name).get_digest();
  for (int first_index = 0; first_index < total_slice_count; first_index += kSlicesPerShard) {
    const int slice_count = std::min(kSlicesPerShard, total_slice_count - first_index);
    const auto create_writer = [&](const char* prefix, Extent extent) {
      const fs::path path =
          output_directory / format_shard_name(prefix, split_name, first_index / kSlicesPerShard);
      if (fs::exists(path) && io::read_hdf5_provenance(path) != kPhantomProvenance) {
        throw InputError("{} exists and is not a phantom shard; choose another output directory",
                         path.string());
      }
      return io::Hdf5Writer(path, slice_count, extent, kPhantomProvenance);
    };
    io::Hdf5Writer target_writer = create_writer("ground_truth", ct::kImageExtent);
    io::Hdf5Writer observation_writer = create_writer("observation", ct::kSinogramExtent);

    const int worker_count = std::min(platform::get_thread_count(), slice_count);
    platform::parallel_for(worker_count, [&](int worker_index) {
      std::vector<float> sinogram(ct::kSinogramExtent.get_pixel_count());
      for (int index = worker_index; index < slice_count; index += worker_count) {
        Random random({seed, split_hash, static_cast<uint64_t>(first_index + index)});
        const std::vector<float> image = ct::generate_chest_phantom(random);
        ct::forward_project(image, sinogram);
        ct::add_photon_noise(sinogram, ct::kLodopabPhotonCount, random);
        target_writer.write_slice(index, image);
        observation_writer.write_slice(index, sinogram);
        if (worker_index == 0) report_progress(first_index + index + 1);
      }
    });
    target_writer.commit();
    observation_writer.commit();
  }
}

}  // namespace

void write_phantom_dataset(const fs::path& output_directory, const PhantomDatasetOptions& options,
                           const std::function<void(int)>& report_progress) {
  fs::create_directories(output_directory);
  write_phantom_split(output_directory, "train", options.training_slice_count, options.seed,
                      report_progress);
  write_phantom_split(output_directory, "validation", options.validation_slice_count, options.seed,
                      [&](int completed_count) {
                        report_progress(options.training_slice_count + completed_count);
                      });
}

}  // namespace denoise::data
