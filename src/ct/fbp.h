#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "core/bytes.h"
#include "ct/options.h"

namespace denoise::ct {

/// Filtered back-projection (FBP) in the geometry of ct/geometry.h. All methods are thread-safe.
class Fbp {
 public:
  Fbp() = default;
  Fbp(const Fbp&) = delete;
  Fbp& operator=(const Fbp&) = delete;
  virtual ~Fbp() = default;

  /// Reconstructs `sinogram` [kAngleCount, kBinCount] into `image` [kImageSize, kImageSize] on the
  /// calling thread. `workspace` has get_workspace_bytes() bytes and is aligned to 64 bytes.
  virtual void reconstruct_with_workspace(std::span<float> workspace,
                                          std::span<const float> sinogram,
                                          std::span<float> image) const = 0;

  /// Reconstructs with a thread-local workspace, which stays allocated until the thread exits.
  void reconstruct(std::span<const float> sinogram, std::span<float> image) const;

  /// Returns the host memory that one reconstruction requires.
  [[nodiscard]] virtual Bytes get_workspace_bytes() const = 0;

  /// Returns to_string() of the options.
  [[nodiscard]] virtual std::string get_description() const = 0;
};

std::unique_ptr<Fbp> create_cpu_fbp(const FbpOptions& options);

/// Creates an FBP on GPU `gpu_index`. Falls back to the CPU if `gpu_index` is empty, the GPU is
/// unusable, or its result on a random sinogram differs from the CPU result.
std::unique_ptr<Fbp> create_fbp(const FbpOptions& options, std::optional<int> gpu_index);

/// Formats every option that affects the result: "exact ramp, Hann window, cutoff 1". The format is
/// fixed, because cache keys and output provenance contain it.
std::string to_string(const FbpOptions& options);

}  // namespace denoise::ct
