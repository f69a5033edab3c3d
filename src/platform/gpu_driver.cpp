#include "platform/gpu_driver.h"

#include <dlfcn.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <string_view>

namespace denoise::platform {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCudaLibrary = "libcuda.so.1";
constexpr const char* kNvmlLibrary = "libnvidia-ml.so.1";
constexpr size_t kMaxGpuProcessCount = 256;

/// The layout of nvmlProcessInfo_t, declared here so that the build does not need NVML's header.
struct NvmlProcessInfo {
  unsigned pid;
  uint64_t used_bytes;
  unsigned gpu_instance_id;
  unsigned compute_instance_id;
};

/// Returns false if `function` is null or returns an error code.
template <typename... Args>
bool call_driver(void* function, Args... args) {
  return function != nullptr && reinterpret_cast<int (*)(Args...)>(function)(args...) == 0;
}

/// Under a job scheduler, the device files of other jobs' GPUs exist but cannot be opened.
bool can_open_device(const fs::path& device_path) { return std::ifstream(device_path).is_open(); }

/// WSL 2 exposes the GPUs of all vendors as /dev/dxg, and only NVIDIA's driver provides libcuda. In
/// a container, that library is on the loader's search path instead of in WSL's directory.
bool is_wsl_gpu_present(const fs::path& root_directory, SymbolResolver resolve_symbol) {
  return can_open_device(root_directory / "dev/dxg") &&
         (fs::exists(root_directory / "usr/lib/wsl/lib" / kCudaLibrary) ||
          resolve_symbol(kCudaLibrary, "cuInit") != nullptr);
}

}  // namespace

void* resolve_driver_symbol(const char* library_name, const char* symbol_name) {
  void* library_handle = ::dlopen(library_name, RTLD_NOW);
  return library_handle != nullptr ? ::dlsym(library_handle, symbol_name) : nullptr;
}

std::string query_gpu_uuid(int device_index, SymbolResolver resolve_symbol) {
  int device = 0;
  std::array<unsigned char, 16> raw_uuid{};
  // For a MIG instance, the unversioned cuDeviceGetUuid returns the parent GPU's UUID.
  if (!call_driver(resolve_symbol(kCudaLibrary, "cuInit"), 0U) ||
      !call_driver(resolve_symbol(kCudaLibrary, "cuDeviceGet"), &device, device_index) ||
      !call_driver(resolve_symbol(kCudaLibrary, "cuDeviceGetUuid_v2"), raw_uuid.data(), device)) {
    return {};
  }
  std::string uuid;
  for (const unsigned byte : raw_uuid) uuid += fmt::format("{:02x}", byte);
  for (const size_t offset : {20, 16, 12, 8}) uuid.insert(offset, 1, '-');
  return uuid;
}

std::vector<GpuProcess> list_gpu_processes(int device_index, SymbolResolver resolve_symbol) {
  const std::string uuid = query_gpu_uuid(device_index, resolve_symbol);
  void* device_handle = nullptr;
  const auto open_handle = [&](const char* uuid_prefix) {
    return call_driver(resolve_symbol(kNvmlLibrary, "nvmlDeviceGetHandleByUUID"),
                       (uuid_prefix + uuid).c_str(), &device_handle);
  };
  std::vector<NvmlProcessInfo> entries(kMaxGpuProcessCount);
  auto entry_count = static_cast<unsigned>(entries.size());
  // NVML initialization is reference-counted, so only the first call is expensive.
  if (uuid.empty() || !call_driver(resolve_symbol(kNvmlLibrary, "nvmlInit_v2")) ||
      !(open_handle("GPU-") || open_handle("MIG-")) ||
      !call_driver(resolve_symbol(kNvmlLibrary, "nvmlDeviceGetComputeRunningProcesses_v3"),
                   device_handle, &entry_count, entries.data())) {
    return {};
  }
  entries.resize(entry_count);
  std::vector<GpuProcess> processes;
  for (const NvmlProcessInfo& entry : entries) {
    if (entry.used_bytes == UINT64_MAX) continue;  // NVML_VALUE_NOT_AVAILABLE, as under WSL
    GpuProcess process{static_cast<int>(entry.pid), "", static_cast<Bytes>(entry.used_bytes)};
    std::ifstream name_file("/proc/" + std::to_string(entry.pid) + "/comm");
    std::getline(name_file, process.name);
    processes.push_back(process);
  }
  return processes;
}

bool is_gpu_present(const fs::path& root_directory, SymbolResolver resolve_symbol) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the program never modifies its environment
  if (const char* visible_devices = std::getenv("CUDA_VISIBLE_DEVICES")) {
    const std::string_view device_list = visible_devices;
    if (device_list.empty() || device_list == "-1" || device_list == "NoDevFiles") return false;
  }
  const auto is_accessible_gpu = [](const fs::directory_entry& entry) {
    constexpr std::string_view kPrefix = "nvidia";
    const std::string filename = entry.path().filename().string();
    return filename.starts_with(kPrefix) && std::isdigit(filename[kPrefix.size()]) != 0 &&
           can_open_device(entry.path());
  };
  const fs::directory_iterator entries(root_directory / "dev");
  return std::any_of(begin(entries), end(entries), is_accessible_gpu) ||
         is_wsl_gpu_present(root_directory, resolve_symbol);
}

}  // namespace denoise::platform
