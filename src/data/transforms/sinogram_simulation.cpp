#include "data/transforms/sinogram_simulation.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/error.h"
#include "ct/geometry.h"
#include "ct/noise.h"
#include "ct/projector.h"
#include "platform/mapped_buffer.h"

namespace denoise::data {
namespace {

/// Computes one sinogram from each slice of another reader.
class ComputedSinogramReader final : public io::SliceReader {
 public:
  using SinogramFunction =
      std::function<void(const io::SliceReader& source, int64_t index, std::span<float> sinogram)>;

  ComputedSinogramReader(std::shared_ptr<const io::SliceReader> source,
                         Bytes thread_workspace_bytes, SinogramFunction compute_sinogram)
      : source_(std::move(source)),
        thread_workspace_bytes_(thread_workspace_bytes),
        compute_sinogram_(std::move(compute_sinogram)) {}

  [[nodiscard]] int64_t get_slice_count() const override { return source_->get_slice_count(); }
  [[nodiscard]] Extent get_extent() const override { return ct::kSinogramExtent; }
  [[nodiscard]] std::string describe_slice(int64_t index) const override {
    return source_->describe_slice(index);
  }
  [[nodiscard]] Bytes get_workspace_bytes(int thread_count) const override {
    return source_->get_workspace_bytes(thread_count) + thread_count * thread_workspace_bytes_;
  }
  [[nodiscard]] Bytes get_index_bytes() const override { return source_->get_index_bytes(); }

  void read_region(int64_t index, const Rect& region, std::span<float> pixels) const override {
    io::read_cropped_slice(ct::kSinogramExtent, region, pixels, [&](std::span<float> sinogram) {
      compute_sinogram_(*source_, index, sinogram);
    });
  }

 private:
  std::shared_ptr<const io::SliceReader> source_;
  Bytes thread_workspace_bytes_;
  SinogramFunction compute_sinogram_;
};

void compute_transmissions(const io::SliceReader& targets, int64_t index,
                           std::span<float> sinogram) {
  platform::MappedBuffer buffer;
  const std::span<float> image = buffer.reserve_floats(ct::kImageExtent.get_pixel_count());
  io::read_finite_region(targets, index, {{}, ct::kImageExtent}, image);
  if (const auto [minimum, maximum] = std::ranges::minmax(image);
      minimum < -kScaleTolerance || maximum > 1 + kScaleTolerance) {
    throw InputError(
        "{} has values from {:.4g} to {:.4g}, expected LoDoPaB-CT's 0 to 1 for noise simulation; "
        "convert the images with `denoise-train simulate`",
        targets.describe_slice(index), minimum, maximum);
  }
  ct::forward_project(image, sinogram);
  ct::convert_to_transmissions(sinogram);
}

}  // namespace

std::shared_ptr<const io::SliceReader> create_transmission_reader(
    std::shared_ptr<const io::SliceReader> targets) {
  return std::make_shared<ComputedSinogramReader>(
      std::move(targets), compute_projection_workspace_bytes(), compute_transmissions);
}

Hasher compute_transmission_key(Hasher target_key) {
  constexpr uint64_t kVersion = 1;  // increment when the projector or the noise sampling changes
  return target_key.update("transmissions").update(kVersion);
}

Bytes compute_projection_workspace_bytes() {
  return platform::MappedBuffer::compute_mapped_bytes(ct::kImageExtent.get_pixel_count()) +
         ct::kProjectorWorkspaceBytes;
}

std::shared_ptr<const io::SliceReader> create_noisy_sinogram_reader(
    std::shared_ptr<const io::SliceReader> transmissions, double photon_count, uint64_t seed) {
  const auto sample_sinogram = [=](const io::SliceReader& source, int64_t index,
                                   std::span<float> sinogram) {
    source.read_slice(index, sinogram);
    Random random({seed, static_cast<uint64_t>(index)});
    ct::sample_line_integrals(sinogram, photon_count, random);
  };
  return std::make_shared<ComputedSinogramReader>(std::move(transmissions), 0, sample_sinogram);
}

}  // namespace denoise::data
