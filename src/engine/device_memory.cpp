#include "engine/device_memory.h"

#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <algorithm>

#include "kernels/cuda/device.h"
#include "platform/gpu_driver.h"
#include "platform/host_resources.h"

namespace denoise::engine {
namespace {

// Measured with LibTorch 2.11 and 2.14; docs/memory.md describes the method.
constexpr Bytes kHostGrowthBytes = 48 * kMiB;  // code and heap pages that the first steps touch
constexpr Bytes kPerThreadBytes = kMiB / 2;
constexpr Bytes kGpuRuntimeBytes = 720 * kMiB;  // on an H100; less on smaller devices
constexpr Bytes kGpuGrowthBytes = 64 * kMiB;    // lazily loaded kernels

}  // namespace

Bytes query_allocated_bytes(c10::Device device) {
  if (device.is_cpu()) return platform::query_resident_bytes();
  const kernels::cuda::DeviceInfo device_info = kernels::cuda::query_device(device.index());
  for (const platform::GpuProcess& process : platform::list_gpu_processes(device.index())) {
    if (process.pid == ::getpid()) return process.used_bytes;
  }
  // In a container, the driver reports the PIDs of the host's namespace. Attribute the decrease in
  // free memory since context creation to this process.
  return device_info.context_bytes +
         std::max<Bytes>(0, device_info.initial_free_bytes - device_info.free_bytes);
}

Bytes query_usable_bytes(c10::Device device, int process_count) {
  const Bytes free_bytes =
      (device.is_cpu() ? platform::query_available_host_bytes()
                       : kernels::cuda::query_device(device.index()).free_bytes) /
      process_count;
  const Bytes margin_bytes = std::min(free_bytes, std::clamp(free_bytes / 20, 32 * kMiB, 2 * kGiB));
  return query_allocated_bytes(device) + free_bytes - margin_bytes;
}

LocalRankCounts count_local_ranks(c10::Device device, distributed::Communicator& communicator) {
  // The device index is ambiguous: a scheduler may expose a different GPU as index 0 to each rank.
  const size_t device_id =
      std::hash<std::string>{}(device.is_cpu() ? "" : platform::query_gpu_uuid(device.index()));
  const std::vector<size_t> device_ids = communicator.all_gather_on_node(device_id);
  return {static_cast<int>(device_ids.size()),
          static_cast<int>(std::ranges::count(device_ids, device_id))};
}

Bytes estimate_growth_bytes(const planner::Target& target) {
  return target.is_gpu ? kGpuGrowthBytes : kHostGrowthBytes + kPerThreadBytes * target.thread_count;
}

Bytes estimate_runtime_bytes(const planner::Target& target, Bytes allocated_bytes) {
  if (target.is_gpu && allocated_bytes == 0) return kGpuRuntimeBytes;
  return allocated_bytes + estimate_growth_bytes(target);
}

std::string describe_other_processes(c10::Device device) {
  if (device.is_cpu()) return "";
  std::string description;
  bool lists_this_process = false;
  for (const platform::GpuProcess& process : platform::list_gpu_processes(device.index())) {
    if (process.pid == ::getpid()) {
      lists_this_process = true;
      continue;
    }
    description += fmt::format("; process {}{} uses {} of GPU memory", process.pid,
                               process.name.empty() ? "" : " (" + process.name + ")",
                               format_bytes(process.used_bytes));
  }
  if (description.empty() || lists_this_process) return description;
  return description + " (PIDs from outside this container; one of them is this process)";
}

}  // namespace denoise::engine
