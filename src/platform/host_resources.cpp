#include "platform/host_resources.h"

#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"

namespace denoise::platform {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

// The unified hierarchy of cgroup v2 has an empty controller list in /proc/self/cgroup.
constexpr const char* kUnifiedHierarchy = "";

/// Returns the leading integer of a file; nullopt for a missing file, "max" or -1 (no limit).
std::optional<int64_t> read_integer(const fs::path& path) {
  int64_t value = 0;
  if (std::ifstream(path) >> value && value >= 0) return value;
  return std::nullopt;
}

/// Returns the size on the line "KEY NUMBER" or "KEY NUMBER kB" of a file.
std::optional<Bytes> read_size_field(const fs::path& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream tokens(line);
    std::string name;
    Bytes value = 0;
    if (tokens >> name >> value && name == key) return line.ends_with("kB") ? value * kKiB : value;
  }
  return std::nullopt;
}

bool contains_item(const std::string& comma_separated_list, const std::string& item) {
  return ("," + comma_separated_list + ",").find("," + item + ",") != std::string::npos;
}

/// Returns the path of this process's cgroup within the hierarchy of `controller`.
std::optional<fs::path> read_cgroup_path(const fs::path& root_directory,
                                         const std::string& controller) {
  std::ifstream file(root_directory / "proc/self/cgroup");
  std::string hierarchy_id;
  std::string controllers;
  std::string cgroup_path;
  while (std::getline(file, hierarchy_id, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, cgroup_path)) {
    if (contains_item(controllers, controller)) return cgroup_path;
  }
  return std::nullopt;
}

/// Returns the directories of this process's cgroup and of all its visible ancestors.
std::vector<fs::path> list_cgroup_directories(const fs::path& root_directory,
                                              const std::string& controller) {
  const auto cgroup_path = read_cgroup_path(root_directory, controller);
  if (!cgroup_path) return {};
  std::vector<fs::path> directories;
  std::ifstream mount_table(root_directory / "proc/self/mountinfo");
  // Line format: ID PARENT DEVICE MOUNT_ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS
  for (std::string line; std::getline(mount_table, line);) {
    const bool is_match = controller == kUnifiedHierarchy
                              ? line.find(" - cgroup2 ") != std::string::npos
                              : line.find(" - cgroup ") != std::string::npos &&
                                    contains_item(line.substr(line.rfind(' ') + 1), controller);
    if (!is_match) continue;
    std::string ignored_field;
    std::string mount_root;  // a container mounts only a subtree of the hierarchy
    std::string mount_point;
    std::istringstream(line) >> ignored_field >> ignored_field >> ignored_field >> mount_root >>
        mount_point;
    directories.push_back(root_directory / fs::path(mount_point).relative_path());
    for (const fs::path& component : cgroup_path->lexically_relative(mount_root)) {
      if (component == "." || component == "..") break;
      directories.push_back(directories.back() / component);
    }
  }
  return directories;
}

/// Returns the memory usage of a cgroup, excluding unmapped page cache.
Bytes read_cgroup_usage(const fs::path& cgroup_directory, std::string_view usage_filename,
                        const std::string& key_prefix, const std::string& mapped_key) {
  const auto read_statistic = [&](const std::string& key) {
    return read_size_field(cgroup_directory / "memory.stat", key_prefix + key).value_or(0);
  };
  const Bytes reclaimable_bytes =
      read_statistic("active_file") + read_statistic("inactive_file") - read_statistic(mapped_key);
  const Bytes usage_bytes = read_integer(cgroup_directory / usage_filename).value_or(0);
  return std::max<Bytes>(0, usage_bytes - std::max<Bytes>(0, reclaimable_bytes));
}

Bytes query_cgroup_available_bytes(const fs::path& root_directory) {
  Bytes available_bytes = kUnlimited;
  for (const fs::path& directory : list_cgroup_directories(root_directory, kUnifiedHierarchy)) {
    // A process that exceeds memory.high is not killed, but is heavily throttled.
    const Bytes limit_bytes =
        std::min(read_integer(directory / "memory.max").value_or(kUnlimited),
                 read_integer(directory / "memory.high").value_or(kUnlimited));
    const Bytes usage_bytes = read_cgroup_usage(directory, "memory.current", "", "file_mapped");
    available_bytes = std::min(available_bytes, limit_bytes - usage_bytes);
  }
  for (const fs::path& directory : list_cgroup_directories(root_directory, "memory")) {
    const Bytes limit_bytes =
        std::min(read_integer(directory / "memory.limit_in_bytes").value_or(kUnlimited),
                 read_size_field(directory / "memory.stat", "hierarchical_memory_limit")
                     .value_or(kUnlimited));
    const Bytes usage_bytes =
        read_cgroup_usage(directory, "memory.usage_in_bytes", "total_", "mapped_file");
    available_bytes = std::min(available_bytes, limit_bytes - usage_bytes);
  }
  return available_bytes;
}

Bytes read_process_status(const fs::path& root_directory, std::string_view key) {
  return read_size_field(root_directory / "proc/self/status", key).value_or(0);
}

Bytes query_rlimit_available_bytes(int resource, Bytes used_bytes) {
  rlimit limit{};
  if (::getrlimit(resource, &limit) != 0) return kUnlimited;
  return static_cast<Bytes>(std::min<rlim_t>(limit.rlim_cur, kUnlimited)) - used_bytes;
}

/// Returns the smallest CPU quota of the enclosing cgroups, rounded up to a number of cores.
int64_t query_cgroup_core_count(const fs::path& root_directory) {
  int64_t core_count = kUnlimited;
  for (const fs::path& directory : list_cgroup_directories(root_directory, kUnifiedHierarchy)) {
    int64_t quota = 0;
    int64_t period = 0;
    if (std::ifstream(directory / "cpu.max") >> quota >> period) {
      core_count = std::min(core_count, ceil_div(quota, period));
    }
  }
  for (const fs::path& directory : list_cgroup_directories(root_directory, "cpu")) {
    const auto quota = read_integer(directory / "cpu.cfs_quota_us");
    const auto period = read_integer(directory / "cpu.cfs_period_us");
    if (quota && period) core_count = std::min(core_count, ceil_div(*quota, *period));
  }
  return core_count;
}

}  // namespace

Bytes query_available_host_bytes(const fs::path& root_directory) {
  const fs::path meminfo_path = root_directory / "proc/meminfo";
  const auto system_available_bytes = read_size_field(meminfo_path, "MemAvailable:");
  if (!system_available_bytes) {
    throw Error("cannot read MemAvailable from {}", meminfo_path.string());
  }
  return std::max<Bytes>(
      0, std::min({*system_available_bytes, query_cgroup_available_bytes(root_directory),
                   query_rlimit_available_bytes(RLIMIT_AS,
                                                read_process_status(root_directory, "VmSize:")),
                   query_rlimit_available_bytes(RLIMIT_DATA,
                                                read_process_status(root_directory, "VmData:"))}));
}

Bytes query_resident_bytes(const fs::path& root_directory) {
  return read_process_status(root_directory, "VmRSS:");
}

Bytes query_peak_resident_bytes(const fs::path& root_directory) {
  const Bytes peak_bytes = read_process_status(root_directory, "VmHWM:");
  if (peak_bytes > 0) return peak_bytes;
  // Some sandboxes omit VmHWM. ru_maxrss is less accurate: it starts at the parent's resident size.
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * kKiB;
}

CpuMask query_cpu_affinity() {
  CpuMask mask{};
  ::sched_getaffinity(0, sizeof mask, mask.data());
  return mask;
}

int count_usable_cores(std::span<const CpuMask> node_masks, const fs::path& root_directory) {
  const CpuMask mask = query_cpu_affinity();
  const int64_t overlap_count = std::ranges::count_if(node_masks, [&mask](CpuMask intersection) {
    CPU_AND_S(sizeof mask, intersection.data(), intersection.data(), mask.data());
    return CPU_COUNT_S(sizeof mask, intersection.data()) > 0;
  });
  const int64_t affinity_core_count =
      CPU_COUNT_S(sizeof mask, mask.data()) / std::max<int64_t>(1, overlap_count);
  const int64_t quota_core_count =
      query_cgroup_core_count(root_directory) / std::max<int64_t>(1, std::ssize(node_masks));
  return static_cast<int>(std::max<int64_t>(1, std::min(affinity_core_count, quota_core_count)));
}

}  // namespace denoise::platform
