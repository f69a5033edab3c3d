#include "data/transforms/reconstruction_reader.h"

#include <algorithm>
#include <utility>

#include "ct/geometry.h"
#include "platform/mapped_buffer.h"
#include "platform/parallel.h"

namespace denoise::data {
namespace {

/// A buffer is the FBP's workspace followed by one sinogram.
int64_t count_fbp_buffer_floats(const ct::Fbp& fbp) {
  return fbp.get_workspace_bytes() / Bytes{sizeof(float)} + ct::kSinogramExtent.get_pixel_count();
}

}  // namespace

ReconstructionReader::ReconstructionReader(std::shared_ptr<const io::SliceReader> sinograms,
                                           std::shared_ptr<const ct::Fbp> fbp,
                                           std::shared_ptr<WorkspacePool> workspace_pool)
    : sinograms_(std::move(sinograms)),
      fbp_(std::move(fbp)),
      workspace_pool_(std::move(workspace_pool)) {}

Extent ReconstructionReader::get_extent() const { return ct::kImageExtent; }

void ReconstructionReader::read_region(int64_t index, const Rect& region,
                                       std::span<float> pixels) const {
  io::read_cropped_slice(ct::kImageExtent, region, pixels, [&](std::span<float> image) {
    const auto reconstruct_slice = [&](std::span<float> buffer) {
      const std::span<float> sinogram = buffer.last(ct::kSinogramExtent.get_pixel_count());
      io::read_finite_region(*sinograms_, index, {{}, ct::kSinogramExtent}, sinogram);
      fbp_->reconstruct_with_workspace(buffer.first(buffer.size() - sinogram.size()), sinogram,
                                       image);
    };
    if (workspace_pool_) {
      workspace_pool_->run_with_buffer(reconstruct_slice);
    } else {
      thread_local platform::MappedBuffer thread_buffer;
      reconstruct_slice(thread_buffer.reserve_floats(count_fbp_buffer_floats(*fbp_)));
    }
  });
}

Bytes ReconstructionReader::get_workspace_bytes(int thread_count) const {
  return sinograms_->get_workspace_bytes(thread_count) +
         compute_reconstruction_workspace_bytes(*fbp_, workspace_pool_.get(), thread_count);
}

Hasher compute_reconstruction_key(Hasher sinogram_key, const ct::Fbp& fbp) {
  constexpr uint64_t kVersion = 1;  // increment when the results of the FBP change
  return sinogram_key.update(fbp.get_description()).update(kVersion);
}

std::shared_ptr<WorkspacePool> create_fbp_workspace_pool(const ct::Fbp& fbp, int thread_count) {
  constexpr int kBuffersPerCore = 2;  // one thread may be blocked on reading its sinogram
  const int buffer_count =
      std::clamp(thread_count, 1, kBuffersPerCore * platform::get_thread_count());
  return std::make_shared<WorkspacePool>(buffer_count, count_fbp_buffer_floats(fbp));
}

Bytes compute_reconstruction_workspace_bytes(const ct::Fbp& fbp,
                                             const WorkspacePool* workspace_pool,
                                             int thread_count) {
  using platform::MappedBuffer;
  const Bytes image_bytes = MappedBuffer::compute_mapped_bytes(ct::kImageExtent.get_pixel_count());
  const Bytes buffer_bytes = MappedBuffer::compute_mapped_bytes(count_fbp_buffer_floats(fbp));
  return thread_count * image_bytes + (workspace_pool != nullptr ? workspace_pool->get_size_bytes()
                                                                 : thread_count * buffer_bytes);
}

}  // namespace denoise::data
