#include "platform/gpu_driver.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <map>
#include <numeric>
#include <string>
#include <string_view>

#include "support/temporary_directory.h"

namespace denoise::platform {
namespace {

// A stub driver: device 0 is a GPU, and devices 1 and 2 are MIG instances of another GPU.
constexpr std::array<std::string_view, 3> kNvmlUuids{"GPU-00010203-0405-0607-0809-0a0b0c0d0e0f",
                                                     "MIG-70717273-7475-7677-7879-7a7b7c7d7e7f",
                                                     "MIG-e0e1e2e3-e4e5-e6e7-e8e9-eaebecedeeef"};
constexpr int kErrorNotFound = 6;

struct NvmlProcessInfo {
  unsigned pid;
  uint64_t used_bytes;
  unsigned gpu_instance_id;
  unsigned compute_instance_id;
};

int initialize_cuda(unsigned /*flags*/) { return 0; }

int initialize_nvml() { return 0; }

int get_device(int* device, int device_index) {
  *device = device_index;
  return device_index < std::ssize(kNvmlUuids) ? 0 : kErrorNotFound;
}

int get_uuid(unsigned char* raw_uuid, int device) {
  std::iota(raw_uuid, raw_uuid + 16, static_cast<unsigned char>(0x70 * device));
  return 0;
}

int get_handle(const char* uuid, void** handle) {
  const auto* entry = std::ranges::find(kNvmlUuids, std::string_view(uuid));
  *handle = const_cast<std::string_view*>(entry);
  return entry != kNvmlUuids.end() ? 0 : kErrorNotFound;
}

/// On device N, this process uses N + 1 GiB, and another process has no reported usage.
int get_processes(void* handle, unsigned* entry_count, NvmlProcessInfo* entries) {
  const auto device_index = static_cast<const std::string_view*>(handle) - kNvmlUuids.data();
  const auto used_bytes = static_cast<uint64_t>((device_index + 1) * kGiB);
  entries[0] = {1, UINT64_MAX, 0, 0};
  entries[1] = {static_cast<unsigned>(getpid()), used_bytes, 0, 0};
  *entry_count = 2;
  return 0;
}

void* resolve_stub_symbol(const char* library_name, const char* symbol_name) {
  const std::map<std::string, void*> symbols{
      {"libcuda.so.1:cuInit", reinterpret_cast<void*>(&initialize_cuda)},
      {"libcuda.so.1:cuDeviceGet", reinterpret_cast<void*>(&get_device)},
      {"libcuda.so.1:cuDeviceGetUuid_v2", reinterpret_cast<void*>(&get_uuid)},
      {"libnvidia-ml.so.1:nvmlInit_v2", reinterpret_cast<void*>(&initialize_nvml)},
      {"libnvidia-ml.so.1:nvmlDeviceGetHandleByUUID", reinterpret_cast<void*>(&get_handle)},
      {"libnvidia-ml.so.1:nvmlDeviceGetComputeRunningProcesses_v3",
       reinterpret_cast<void*>(&get_processes)}};
  const auto entry = symbols.find(std::string(library_name) + ":" + symbol_name);
  return entry != symbols.end() ? entry->second : nullptr;
}

void* resolve_no_symbol(const char* /*library_name*/, const char* /*symbol_name*/) {
  return nullptr;
}

/// Calls is_gpu_present on a root directory that contains only `relative_paths`.
bool detect_gpu(std::initializer_list<const char*> relative_paths, SymbolResolver resolve_symbol) {
  const TemporaryDirectory root_directory;
  for (const char* relative_path : relative_paths) {
    std::filesystem::create_directories((root_directory / relative_path).parent_path());
    std::ofstream(root_directory / relative_path) << '\n';
  }
  return is_gpu_present(root_directory.get_path(), resolve_symbol);
}

TEST(GpuDriver, MigInstancesHaveDistinctUuidsAndProcessLists) {
  for (int device_index = 0; device_index < std::ssize(kNvmlUuids); ++device_index) {
    EXPECT_EQ(query_gpu_uuid(device_index, resolve_stub_symbol),
              kNvmlUuids.at(device_index).substr(4));
    const std::vector<GpuProcess> processes = list_gpu_processes(device_index, resolve_stub_symbol);
    ASSERT_EQ(processes.size(), 1);
    EXPECT_EQ(processes[0].pid, getpid());
    EXPECT_EQ(processes[0].name, "test_platform");
    EXPECT_EQ(processes[0].used_bytes, (device_index + 1) * kGiB);
  }
}

TEST(GpuDriver, ReturnsEmptyResultsForMissingDriverOrDevice) {
  EXPECT_EQ(query_gpu_uuid(0, resolve_no_symbol), "");
  EXPECT_EQ(query_gpu_uuid(3, resolve_stub_symbol), "");
  EXPECT_TRUE(list_gpu_processes(0, resolve_no_symbol).empty());
  EXPECT_TRUE(list_gpu_processes(3, resolve_stub_symbol).empty());
}

TEST(GpuDriver, DetectsNvidiaGpusOnLinuxAndWsl) {
  constexpr const char* kVariableName = "CUDA_VISIBLE_DEVICES";
  constexpr const char* kWslLibraryPath = "usr/lib/wsl/lib/libcuda.so.1";
  unsetenv(kVariableName);
  EXPECT_TRUE(detect_gpu({"dev/nvidia3"}, resolve_no_symbol));
  EXPECT_TRUE(detect_gpu({"dev/dxg", kWslLibraryPath}, resolve_no_symbol));
  EXPECT_TRUE(detect_gpu({"dev/dxg"}, resolve_stub_symbol)) << "a container on WSL";
  EXPECT_FALSE(detect_gpu({"dev/dxg"}, resolve_no_symbol)) << "another vendor's GPU";
  EXPECT_FALSE(detect_gpu({"dev/nvidiactl", kWslLibraryPath}, resolve_stub_symbol));
  setenv(kVariableName, "", 1);
  EXPECT_FALSE(detect_gpu({"dev/nvidia0", "dev/dxg", kWslLibraryPath}, resolve_stub_symbol));
  unsetenv(kVariableName);
}

}  // namespace
}  // namespace denoise::platform
