#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ct/fbp.h"
#include "data/cache/disk_cache.h"
#include "data/dataset.h"
#include "data/sources/fresh_noise_source.h"
#include "data/sources/lodopab_files.h"

namespace denoise::data {

/// Composes the readers from shards to pairs: noise simulation, FBP, cache and staging. Create all
/// readers on one thread before the first read. The readers are thread-safe and may outlive the
/// pipeline.
class LodopabPipeline {
 public:
  /// Creates a pipeline without caches, whose readers use thread-local workspaces. `photon_count`
  /// is the dose of simulated noise, or nullopt if all noise is stored.
  LodopabPipeline(std::shared_ptr<const ct::Fbp> fbp, std::optional<double> photon_count);

  /// Adds the caches of `options`, and a workspace pool for its loader threads.
  LodopabPipeline(std::shared_ptr<const ct::Fbp> fbp, std::optional<double> photon_count,
                  const DataOptions& options, Bytes disk_reserve_bytes);

  /// Returns pairs with fixed inputs. A shard without observations uses simulated noise that
  /// depends only on `split_name`, the shard index and the slice index.
  [[nodiscard]] Dataset create_dataset(const std::string& split_name,
                                       const std::vector<Shard>& shards) const;

  [[nodiscard]] std::shared_ptr<const io::SliceReader> create_targets(
      const std::vector<Shard>& shards) const;

  /// Requires a photon count. Only the noise-free projections are cached, so the disk usage does
  /// not grow with the epochs.
  [[nodiscard]] NoiseSimulator create_noise_simulator(const std::vector<Shard>& shards,
                                                      uint64_t seed) const;

  [[nodiscard]] const std::shared_ptr<WorkspacePool>& get_workspace_pool() const {
    return workspace_pool_;
  }

  /// Logs the FBP options and the disk usage of the readers created so far.
  void log_configuration() const;

 private:
  /// `compute_key` reads from the source file, so it is called only if a cache is enabled.
  [[nodiscard]] std::shared_ptr<const io::SliceReader> wrap_in_caches(
      std::shared_ptr<const io::SliceReader> slices,
      const std::function<Hasher()>& compute_key) const;

  std::shared_ptr<const ct::Fbp> fbp_;
  std::optional<double> photon_count_;
  std::shared_ptr<WorkspacePool> workspace_pool_;
  std::shared_ptr<DiskCache> cache_;
  std::shared_ptr<DiskCache> staging_cache_;
};

/// Estimates the workspace of a pipeline that `thread_count` threads read, for the published files.
Bytes estimate_lodopab_workspace_bytes(const DataOptions& options,
                                       const ct::FbpOptions& fbp_options, int thread_count);

}  // namespace denoise::data
