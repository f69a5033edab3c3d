#include "ct/fbp.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "ct/back_projector.h"
#include "ct/geometry.h"
#include "ct/ramp_filter.h"
#include "ct/row_filter.h"
#include "platform/mapped_buffer.h"

namespace denoise::ct {
namespace {

class CpuFbp final : public Fbp {
 public:
  explicit CpuFbp(const FbpOptions& options)
      : row_filter_(compute_filter_taps(options)), description_(to_string(options)) {}

  void reconstruct_with_workspace(std::span<float> workspace, std::span<const float> sinogram,
                                  std::span<float> image) const override {
    const std::span<float> filtered_sinogram = workspace.first(kFilteredSinogramSize);
    const std::span<float> scratch = workspace.subspan(kFilteredSinogramSize);
    row_filter_.filter_sinogram(sinogram, filtered_sinogram, kFilteredRowStride, scratch);
    back_project(filtered_sinogram, image, scratch);
  }

  [[nodiscard]] Bytes get_workspace_bytes() const override {
    return platform::MappedBuffer::compute_mapped_bytes(kWorkspaceSize);
  }

  [[nodiscard]] std::string get_description() const override { return description_; }

 private:
  // Sizes in floats.
  static constexpr int64_t kFilteredSinogramSize = int64_t{kAngleCount} * kFilteredRowStride;
  static constexpr int64_t kWorkspaceSize =
      kFilteredSinogramSize + std::max(RowFilter::kWorkspaceSize, kBackProjectorWorkspaceSize);

  RowFilter row_filter_;
  std::string description_;
};

}  // namespace

void Fbp::reconstruct(std::span<const float> sinogram, std::span<float> image) const {
  thread_local platform::MappedBuffer workspace;
  reconstruct_with_workspace(workspace.reserve_floats(get_workspace_bytes() / Bytes{sizeof(float)}),
                             sinogram, image);
}

std::unique_ptr<Fbp> create_cpu_fbp(const FbpOptions& options) {
  return std::make_unique<CpuFbp>(options);
}

std::string to_string(const FbpOptions& options) {
  return fmt::format("{} ramp, {} window, cutoff {}",
                     options.ramp == RampFilter::kExact ? "exact" : "odl",
                     options.window == FilterWindow::kHann ? "Hann" : "no", options.cutoff);
}

}  // namespace denoise::ct
