// Replaces the CUDA sources in a build without CUDA.

#include "core/error.h"
#include "kernels/cuda/backend.h"
#include "kernels/cuda/device.h"
#include "kernels/cuda/fbp.h"

namespace denoise::kernels::cuda {
namespace {

constexpr const char* kUnavailableMessage =
    "this build has no CUDA support; rebuild with `scripts/setup --cuda 13` (or 12)";

}  // namespace

std::string get_version_string() { return "CUDA: not in this build"; }

int get_device_count() { return 0; }

std::optional<std::string> get_device_error(int /*device_index*/) { return kUnavailableMessage; }

DeviceInfo query_device(int /*device_index*/) { throw InputError("{}", kUnavailableMessage); }

std::unique_ptr<Backend> create_backend(int /*device_index*/, bool /*is_deterministic*/) {
  throw InputError("{}", kUnavailableMessage);
}

FbpFunction create_fbp(int /*device_index*/, const FbpSpec& /*spec*/) {
  throw InputError("{}", kUnavailableMessage);
}

}  // namespace denoise::kernels::cuda
