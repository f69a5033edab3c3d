#include "data/sources/lodopab_pipeline.h"

#include <spdlog/spdlog.h>

#include <bit>
#include <utility>

#include "ct/geometry.h"
#include "data/content_hash.h"
#include "data/transforms/reconstruction_reader.h"
#include "data/transforms/sinogram_simulation.h"
#include "io/concat_reader.h"
#include "io/hdf5/reader.h"

namespace denoise::data {
namespace {

Hasher compute_target_key(const Shard& shard) {
  return hash_file_identity(shard.target_path, *shard.targets);
}

/// `photon_count` is required for a shard without observations.
Hasher compute_sinogram_key(const Shard& shard, std::optional<double> photon_count) {
  if (shard.observations) return hash_file_identity(shard.observation_path, *shard.observations);
  return compute_transmission_key(compute_target_key(shard))
      .update(std::bit_cast<uint64_t>(*photon_count));
}

}  // namespace

LodopabPipeline::LodopabPipeline(std::shared_ptr<const ct::Fbp> fbp,
                                 std::optional<double> photon_count)
    : fbp_(std::move(fbp)), photon_count_(photon_count) {}

LodopabPipeline::LodopabPipeline(std::shared_ptr<const ct::Fbp> fbp,
                                 std::optional<double> photon_count, const DataOptions& options,
                                 Bytes disk_reserve_bytes)
    : fbp_(std::move(fbp)),
      photon_count_(photon_count),
      workspace_pool_(create_fbp_workspace_pool(*fbp_, options.worker_count)) {
  if (options.cache_directory) {
    cache_ = std::make_shared<DiskCache>(*options.cache_directory, disk_reserve_bytes);
  }
  if (options.staging_directory) {
    staging_cache_ = std::make_shared<DiskCache>(*options.staging_directory, disk_reserve_bytes);
  }
}

Dataset LodopabPipeline::create_dataset(const std::string& split_name,
                                        const std::vector<Shard>& shards) const {
  std::vector<std::shared_ptr<const io::SliceReader>> inputs;
  for (const Shard& shard : shards) {
    std::shared_ptr<const io::SliceReader> sinograms = shard.observations;
    if (!sinograms) {
      const uint64_t seed = Hasher().update(split_name).update(shard.index).get_digest();
      sinograms = create_noisy_sinogram_reader(create_transmission_reader(shard.targets),
                                               *photon_count_, seed);
    }
    const auto compute_key = [&] {
      return compute_reconstruction_key(compute_sinogram_key(shard, photon_count_), *fbp_);
    };
    inputs.push_back(wrap_in_caches(
        std::make_shared<ReconstructionReader>(sinograms, fbp_, workspace_pool_), compute_key));
  }
  return {std::make_shared<io::ConcatReader>(std::move(inputs)), create_targets(shards)};
}

std::shared_ptr<const io::SliceReader> LodopabPipeline::create_targets(
    const std::vector<Shard>& shards) const {
  std::vector<std::shared_ptr<const io::SliceReader>> targets;
  targets.reserve(shards.size());
  for (const Shard& shard : shards) {
    targets.push_back(staging_cache_
                          ? staging_cache_->wrap_reader(shard.targets, compute_target_key(shard))
                          : shard.targets);
  }
  return std::make_shared<io::ConcatReader>(std::move(targets));
}

NoiseSimulator LodopabPipeline::create_noise_simulator(const std::vector<Shard>& shards,
                                                       uint64_t seed) const {
  std::vector<std::shared_ptr<const io::SliceReader>> transmissions;
  transmissions.reserve(shards.size());
  for (const Shard& shard : shards) {
    const auto compute_key = [&] { return compute_transmission_key(compute_target_key(shard)); };
    transmissions.push_back(wrap_in_caches(create_transmission_reader(shard.targets), compute_key));
  }
  return {.transmissions = std::make_shared<io::ConcatReader>(std::move(transmissions)),
          .fbp = fbp_,
          .workspace_pool = workspace_pool_,
          .photon_count = *photon_count_,
          .seed = seed};
}

void LodopabPipeline::log_configuration() const {
  spdlog::info("Inputs are reconstructed with the {}{}", fbp_->get_description(),
               cache_ || staging_cache_ ? "" : ", on every read because `data.cache` is off");
  if (cache_) {
    cache_->log_usage(photon_count_ ? "Caching projections and reconstructions"
                                    : "Caching reconstructions");
  }
  if (staging_cache_) staging_cache_->log_usage("Staging inputs and targets");
}

std::shared_ptr<const io::SliceReader> LodopabPipeline::wrap_in_caches(
    std::shared_ptr<const io::SliceReader> slices,
    const std::function<Hasher()>& compute_key) const {
  if (!cache_ && !staging_cache_) return slices;
  const Hasher key = compute_key();
  if (cache_) slices = cache_->wrap_reader(slices, key);
  return staging_cache_ ? staging_cache_->wrap_reader(slices, key) : slices;
}

Bytes estimate_lodopab_workspace_bytes(const DataOptions& options,
                                       const ct::FbpOptions& fbp_options, int thread_count) {
  // The cache wraps the inputs; staging wraps the inputs and the targets.
  const int cached_reader_count =
      (options.cache_directory ? 1 : 0) + (options.staging_directory ? 2 : 0);
  Bytes per_thread_bytes =
      cached_reader_count * DiskCache::compute_workspace_bytes(ct::kImageExtent);
  if (options.noise_mode == NoiseMode::kFresh) {
    per_thread_bytes += compute_projection_workspace_bytes();
    if (cached_reader_count > 0) {
      per_thread_bytes += DiskCache::compute_workspace_bytes(ct::kSinogramExtent);
    }
  }
  const auto fbp = ct::create_cpu_fbp(fbp_options);
  const auto workspace_pool = create_fbp_workspace_pool(*fbp, thread_count);
  return 2 * io::kHdf5WorkspaceBytes +
         compute_reconstruction_workspace_bytes(*fbp, workspace_pool.get(), thread_count) +
         thread_count * per_thread_bytes;
}

}  // namespace denoise::data
