#include "commands/bench_data.h"

#include <algorithm>
#include <chrono>
#include <vector>

#include "core/error.h"
#include "ct/fbp.h"
#include "ct/geometry.h"
#include "ct/noise.h"
#include "ct/projector.h"
#include "data/loader/sampler.h"
#include "data/sources/lodopab_files.h"
#include "metrics/image_quality.h"

namespace denoise::commands {
namespace {

/// Returns the median duration of `run_stage(i)` for i in [0, `iteration_count`). Each call follows
/// an untimed `prepare_input(i)`.
template <typename Setup, typename Stage>
double time_pipeline_stage(int iteration_count, const Setup& prepare_input,
                           const Stage& run_stage) {
  std::vector<double> durations_seconds(iteration_count);
  for (int i = 0; i < iteration_count; ++i) {
    prepare_input(i);
    const auto start_time = std::chrono::steady_clock::now();
    run_stage(i);
    durations_seconds[i] =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start_time).count();
  }
  std::ranges::sort(durations_seconds);
  return durations_seconds[iteration_count / 2];
}

}  // namespace

DataTimings benchmark_data_pipeline(const std::filesystem::path& directory) {
  const data::LodopabDirectory lodopab_directory(directory);
  const std::string split_name = lodopab_directory.splits.contains("train")
                                     ? "train"
                                     : lodopab_directory.splits.rbegin()->first;
  const data::Shard shard = data::open_shards(lodopab_directory, split_name).front();
  const int64_t slice_count = shard.targets->get_slice_count();
  if (slice_count == 0) throw InputError("{} has no slices", shard.target_path.string());
  const data::Sampler sampler(
      {.slice_count = slice_count, .max_extent = ct::kImageExtent, .shuffle = true}, 0);

  std::vector<float> sinogram(ct::kSinogramExtent.get_pixel_count());
  std::vector<float> target(ct::kImageExtent.get_pixel_count());
  std::vector<float> image(ct::kImageExtent.get_pixel_count());
  const auto fbp = ct::create_cpu_fbp({});
  const auto read_pair = [&](int iteration_index) {
    const int64_t slice_index = sampler.get_sample(iteration_index % slice_count).slice_index;
    shard.observations->read_slice(slice_index, sinogram);
    shard.targets->read_slice(slice_index, target);
  };
  const auto reconstruct_image = [&](int) { fbp->reconstruct(sinogram, image); };
  const auto score_image = [&](int) {
    metrics::compute_image_quality(image, target, ct::kImageExtent);
  };
  const auto project_target = [&](int) {
    ct::forward_project(target, sinogram);
    ct::convert_to_transmissions(sinogram);
  };
  const auto sample_noise = [&](int iteration_index) {
    Random random({static_cast<uint64_t>(iteration_index)});
    ct::sample_line_integrals(sinogram, ct::kLodopabPhotonCount, random);
  };
  const auto prepare_image = [&](int iteration_index) {
    read_pair(iteration_index);
    reconstruct_image(iteration_index);
  };
  const auto prepare_transmissions = [&](int iteration_index) {
    read_pair(iteration_index);
    project_target(iteration_index);
  };

  constexpr int kIterationCount = 32;
  for (int i = 0; i < data::kSlicesPerShard; ++i) read_pair(i);  // warms the page cache
  return {
      .fbp_seconds = time_pipeline_stage(kIterationCount, read_pair, reconstruct_image),
      .read_seconds = time_pipeline_stage(
          data::kSlicesPerShard, [](int) {}, read_pair),
      .metrics_seconds = time_pipeline_stage(kIterationCount, prepare_image, score_image),
      .projection_seconds = time_pipeline_stage(kIterationCount, read_pair, project_target),
      .noise_seconds = time_pipeline_stage(kIterationCount, prepare_transmissions, sample_noise)};
}

}  // namespace denoise::commands
