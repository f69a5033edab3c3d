#include "platform/host_resources.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/resource.h>

#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "core/error.h"
#include "support/temporary_directory.h"

namespace denoise::platform {
namespace {

namespace fs = std::filesystem;

/// Formats a size in GiB as a number of bytes, the unit of cgroup files.
std::string format_gib_as_bytes(int64_t size_gib) { return std::to_string(size_gib * kGiB); }

/// A simulated host with 64 GiB available, on which a SLURM step runs inside a job.
class HostResourcesTest : public testing::Test {
 protected:
  HostResourcesTest() {
    write_file("proc/meminfo", "MemFree: 1024 kB\nMemAvailable:   67108864 kB");
  }

  void write_file(const std::string& relative_path, const std::string& content) const {
    fs::create_directories((root_directory / relative_path).parent_path());
    std::ofstream(root_directory / relative_path) << content << '\n';
  }

  void mount_cgroup_v2() const {
    write_file("proc/self/cgroup", "0::/job/step");
    write_file("proc/self/mountinfo",
               "30 2 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw");
  }

  void mount_cgroup_v1(const std::string& mount_root) const {
    write_file("proc/self/cgroup", "5:cpuset:/\n4:memory:/job/step\n2:cpu,cpuacct:/job/step\n0::/");
    write_file("proc/self/mountinfo",
               fmt::format("39 36 0:35 / /sys/cpuset rw - cgroup cgroup rw,cpuset\n"
                           "40 36 0:36 {0} /sys/memory rw - cgroup cgroup rw,memory\n"
                           "41 36 0:37 {0} /sys/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct",
                           mount_root));
  }

  TemporaryDirectory temporary_directory;
  fs::path root_directory = temporary_directory.get_path();
};

TEST_F(HostResourcesTest, ReportsSystemMemoryWithoutLimits) {
  EXPECT_EQ(query_available_host_bytes(root_directory), 64 * kGiB);
  mount_cgroup_v2();
  write_file("sys/fs/cgroup/job/step/memory.max", "max");
  write_file("sys/fs/cgroup/job/step/memory.current", format_gib_as_bytes(3));
  EXPECT_EQ(query_available_host_bytes(root_directory), 64 * kGiB);
}

TEST_F(HostResourcesTest, ParentCgroupLimitIncludesSiblingUsage) {
  mount_cgroup_v2();
  write_file("sys/fs/cgroup/job/step/memory.max", format_gib_as_bytes(8));
  write_file("sys/fs/cgroup/job/step/memory.current", format_gib_as_bytes(1));
  EXPECT_EQ(query_available_host_bytes(root_directory), 7 * kGiB);
  write_file("sys/fs/cgroup/job/memory.max", format_gib_as_bytes(16));
  write_file("sys/fs/cgroup/job/memory.current", format_gib_as_bytes(12));
  EXPECT_EQ(query_available_host_bytes(root_directory), 4 * kGiB);
  write_file("sys/fs/cgroup/job/memory.high", format_gib_as_bytes(10));
  EXPECT_EQ(query_available_host_bytes(root_directory), 0);
}

TEST_F(HostResourcesTest, PageCacheIsAvailableUnlessMappedOrSharedMemory) {
  mount_cgroup_v2();
  write_file("sys/fs/cgroup/job/memory.max", format_gib_as_bytes(16));
  write_file("sys/fs/cgroup/job/memory.current", format_gib_as_bytes(16));
  write_file("sys/fs/cgroup/job/memory.stat",
             fmt::format("file {}\nshmem {}\nfile_mapped {}\ninactive_file {}\nactive_file {}",
                         14 * kGiB, 4 * kGiB, kGiB, 7 * kGiB, 3 * kGiB));
  EXPECT_EQ(query_available_host_bytes(root_directory), 9 * kGiB);
}

TEST_F(HostResourcesTest, ReadsCgroupV1Limits) {
  mount_cgroup_v1("/");
  write_file("sys/memory/job/step/memory.limit_in_bytes", "9223372036854771712");
  write_file("sys/memory/job/memory.limit_in_bytes", format_gib_as_bytes(8));
  write_file("sys/memory/job/memory.usage_in_bytes", format_gib_as_bytes(6));
  write_file("sys/memory/job/memory.stat",
             "inactive_file 0\ntotal_inactive_file " + format_gib_as_bytes(3));
  EXPECT_EQ(query_available_host_bytes(root_directory), 5 * kGiB);
}

TEST_F(HostResourcesTest, ReadsContainerCgroupAtMountPoint) {
  mount_cgroup_v1("/job/step");
  write_file("sys/memory/memory.limit_in_bytes", format_gib_as_bytes(8));
  EXPECT_EQ(query_available_host_bytes(root_directory), 8 * kGiB);
  write_file("sys/memory/memory.stat", "hierarchical_memory_limit " + format_gib_as_bytes(2));
  EXPECT_EQ(query_available_host_bytes(root_directory), 2 * kGiB);
}

TEST_F(HostResourcesTest, SubtractsMappedMemoryFromResourceLimits) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer does not support a limit on the address space";
#endif
  write_file("proc/self/status", "VmSize:\t 3145728 kB\nVmData:\t 1048576 kB");
  for (const auto& [resource, expected_bytes] :
       {std::pair{RLIMIT_AS, 29 * kGiB}, std::pair{RLIMIT_DATA, 31 * kGiB}}) {
    rlimit original_limit{};
    getrlimit(resource, &original_limit);
    const rlimit test_limit{.rlim_cur = 32 * kGiB, .rlim_max = original_limit.rlim_max};
    if (setrlimit(resource, &test_limit) != 0) GTEST_SKIP() << "the hard limit is below 32 GiB";
    const Bytes available_bytes = query_available_host_bytes(root_directory);
    setrlimit(resource, &original_limit);
    EXPECT_EQ(available_bytes, expected_bytes);
  }
}

TEST_F(HostResourcesTest, ThrowsWithoutProcFileSystem) {
  EXPECT_THROW(query_available_host_bytes(root_directory / "missing"), Error);
}

TEST_F(HostResourcesTest, ReadsCurrentAndPeakResidentSize) {
  write_file("proc/self/status", "Name:\tdenoise-train\nVmHWM:\t 2048 kB\nVmRSS:\t 1024 kB");
  EXPECT_EQ(query_resident_bytes(root_directory), kMiB);
  EXPECT_EQ(query_peak_resident_bytes(root_directory), 2 * kMiB);
}

TEST_F(HostResourcesTest, ReportsPositiveSizesOnRealHost) {
  const Bytes resident_bytes = query_resident_bytes();
  EXPECT_GT(resident_bytes, 0);
  EXPECT_GT(query_peak_resident_bytes(), resident_bytes / 2);
  EXPECT_GT(query_peak_resident_bytes(root_directory), resident_bytes / 2);
  EXPECT_GT(query_available_host_bytes(), 0);
}

TEST_F(HostResourcesTest, CoreCountIsSmallestQuotaRoundedUp) {
  const int affinity_core_count = count_usable_cores({}, root_directory);
  mount_cgroup_v2();
  write_file("sys/fs/cgroup/job/step/cpu.max", "max 100000");
  EXPECT_EQ(count_usable_cores({}, root_directory), affinity_core_count);
  write_file("sys/fs/cgroup/job/step/cpu.max", "150000 100000");
  EXPECT_EQ(count_usable_cores({}, root_directory), std::min(affinity_core_count, 2));
  write_file("sys/fs/cgroup/job/cpu.max", "20000 100000");
  EXPECT_EQ(count_usable_cores({}, root_directory), 1);

  mount_cgroup_v1("/");
  write_file("sys/cpu,cpuacct/job/cpu.cfs_period_us", "100000");
  write_file("sys/cpu,cpuacct/job/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(count_usable_cores({}, root_directory), affinity_core_count);
  write_file("sys/cpu,cpuacct/job/cpu.cfs_quota_us", "100000");
  EXPECT_EQ(count_usable_cores({}, root_directory), 1);
}

TEST_F(HostResourcesTest, CoreCountIsLimitedByAffinity) {
  std::thread([this] {
    cpu_set_t single_cpu_mask{};
    CPU_SET(sched_getcpu(), &single_cpu_mask);
    ASSERT_EQ(sched_setaffinity(0, sizeof single_cpu_mask, &single_cpu_mask), 0);
    EXPECT_EQ(count_usable_cores({}, root_directory), 1);
  }).join();
}

TEST_F(HostResourcesTest, DividesCoresOnlyAmongOverlappingMasks) {
  const int affinity_core_count = count_usable_cores({}, root_directory);
  const CpuMask mask = query_cpu_affinity();
  EXPECT_EQ(count_usable_cores(std::vector{mask, mask}, root_directory),
            std::max(1, affinity_core_count / 2));
  EXPECT_EQ(count_usable_cores(std::vector{mask, CpuMask{}}, root_directory), affinity_core_count);
}

}  // namespace
}  // namespace denoise::platform
