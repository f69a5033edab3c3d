#pragma once

#include <memory>

#include "core/hasher.h"
#include "ct/fbp.h"
#include "data/transforms/workspace_pool.h"
#include "io/slice_reader.h"

namespace denoise::data {

/// Reconstructs a stack of sinograms by FBP on every read. Thread-safe.
class ReconstructionReader final : public io::SliceReader {
 public:
  /// If `workspace_pool` is null, each reading thread allocates a thread-local workspace.
  ReconstructionReader(std::shared_ptr<const io::SliceReader> sinograms,
                       std::shared_ptr<const ct::Fbp> fbp,
                       std::shared_ptr<WorkspacePool> workspace_pool = {});

  [[nodiscard]] int64_t get_slice_count() const override { return sinograms_->get_slice_count(); }
  [[nodiscard]] Extent get_extent() const override;
  void read_region(int64_t index, const Rect& region, std::span<float> pixels) const override;
  [[nodiscard]] std::string describe_slice(int64_t index) const override {
    return sinograms_->describe_slice(index);
  }
  [[nodiscard]] Bytes get_workspace_bytes(int thread_count) const override;
  [[nodiscard]] Bytes get_index_bytes() const override { return sinograms_->get_index_bytes(); }

 private:
  std::shared_ptr<const io::SliceReader> sinograms_;
  std::shared_ptr<const ct::Fbp> fbp_;
  std::shared_ptr<WorkspacePool> workspace_pool_;
};

/// Returns the cache key of the reconstructions of the sinograms that `sinogram_key` identifies.
Hasher compute_reconstruction_key(Hasher sinogram_key, const ct::Fbp& fbp);

/// Creates a pool for `thread_count` reading threads, with at most two buffers per compute thread.
std::shared_ptr<WorkspacePool> create_fbp_workspace_pool(const ct::Fbp& fbp, int thread_count);

/// Returns the workspace of a ReconstructionReader, excluding that of its sinogram reader.
/// `workspace_pool` may be null.
Bytes compute_reconstruction_workspace_bytes(const ct::Fbp& fbp,
                                             const WorkspacePool* workspace_pool, int thread_count);

}  // namespace denoise::data
