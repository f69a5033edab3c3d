#include "distributed/launcher.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <climits>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/error.h"
#include "platform/host_resources.h"

namespace denoise::distributed {
namespace {

std::optional<int> read_integer_variable(const char* variable_name) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the program never modifies its environment
  const char* raw_text = std::getenv(variable_name);
  if (raw_text == nullptr || *raw_text == '\0') return std::nullopt;
  const std::string_view text = raw_text;
  int number = 0;
  const auto [number_end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || number_end != text.end() || number < 0) {
    throw InputError("environment variable {} is `{}`, expected a non-negative integer",
                     variable_name, text);
  }
  return number;
}

/// `srun --pty bash` sets the variables of one task, including PMI_SIZE, in the shell. The shell's
/// commands inherit its terminal; the tasks of a nested srun or mpirun inherit only the variables.
bool is_run_from_srun_shell() {
  if (!read_integer_variable("SLURM_PTY_PORT") ||
      read_integer_variable("SLURM_TASK_PID") == ::getpid()) {
    return false;
  }
  return ::isatty(STDIN_FILENO) != 0 || std::ifstream("/dev/tty").is_open();
}

/// Returns the entries of /proc/PID/FILENAME, or none if it cannot be read.
std::vector<std::string> read_proc_entries(pid_t pid, const char* filename, char separator = '\0') {
  std::ifstream file(fmt::format("/proc/{}/{}", pid, filename));
  std::vector<std::string> entries;
  for (std::string entry; std::getline(file, entry, separator);) entries.push_back(entry);
  return entries;
}

/// Returns the PID of mpirun or its daemon: the nearest ancestor without a rank's environment.
pid_t find_open_mpi_launcher() {
  const auto is_rank_variable = [](const std::string& entry) {
    return entry.starts_with("OMPI_COMM_WORLD_SIZE=");
  };
  pid_t pid = ::getppid();
  while (std::ranges::any_of(read_proc_entries(pid, "environ"), is_rank_variable)) {
    pid_t parent_pid = 0;
    for (const std::string& line : read_proc_entries(pid, "status", '\n')) {
      if (line.starts_with("PPid:")) parent_pid = std::stoi(line.substr(line.find(':') + 1));
    }
    pid = parent_pid;
  }
  return pid;
}

/// Open MPI 4 exports its options as MCA variables; version 5 has them only on its command line.
bool is_binding_requested(pid_t launcher_pid) {
  std::vector<std::string> options = read_proc_entries(launcher_pid, "cmdline");
  for (const std::string& entry : read_proc_entries(::getpid(), "environ")) {
    if (entry.starts_with("OMPI_MCA_") || entry.starts_with("PRTE_MCA_")) options.push_back(entry);
  }
  for (std::string& option : options) {
    std::ranges::transform(option, option.begin(), [](unsigned char character) {
      return static_cast<char>(character == '_' ? '-' : std::tolower(character));
    });
    for (const char* keyword :
         {"-bind-to", "binding-policy", "cpu-set", "cpu-list", "rankfile", ":pe=", "pe-list="}) {
      if (option.find(keyword) != std::string::npos) return true;
    }
  }
  return false;
}

/// Whether the CPUs in `mask` are the hardware threads of one core.
bool is_single_core(const platform::CpuMask& mask) {
  std::set<std::string> sibling_lists;
  for (size_t cpu_index = 0; cpu_index < CHAR_BIT * sizeof mask; ++cpu_index) {
    if (!CPU_ISSET_S(cpu_index, sizeof mask, mask.data())) continue;
    std::ifstream file(
        fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu_index));
    std::string sibling_list;
    file >> sibling_list;
    sibling_lists.insert(sibling_list);
  }
  return sibling_lists.size() == 1;
}

}  // namespace

int get_launched_process_count() {
  if (read_integer_variable("DENOISE_ALONE").value_or(0) != 0) return 1;
  // An mpirun within a SLURM job starts its daemons with srun, so its variables take precedence.
  if (const auto world_size = read_integer_variable("OMPI_COMM_WORLD_SIZE")) return *world_size;
  if (is_run_from_srun_shell()) return 1;
  if (const auto world_size = read_integer_variable("PMI_SIZE")) return *world_size;
  // SLURM_NTASKS is unsuitable, because it is also set in a batch script.
  return read_integer_variable("SLURM_STEP_NUM_TASKS").value_or(1);
}

void check_single_process(std::string_view command_name) {
  const int process_count = get_launched_process_count();
  if (process_count <= 1) return;
  throw InputError(
      "the launcher started {} processes, but only training is distributed; run `{}` in one "
      "process, or set DENOISE_ALONE=1 if the processes have independent tasks",
      process_count, command_name);
}

bool release_default_core_binding() {
  if (!read_integer_variable("OMPI_COMM_WORLD_SIZE")) return false;
  platform::CpuMask mask = platform::query_cpu_affinity();
  if (!is_single_core(mask)) return false;
  const int previous_cpu_count = CPU_COUNT_S(sizeof mask, mask.data());
  const pid_t launcher_pid = find_open_mpi_launcher();
  // The mask is read back, because the kernel intersects it with this process's cpuset.
  return !is_binding_requested(launcher_pid) &&
         ::sched_getaffinity(launcher_pid, sizeof mask, mask.data()) == 0 &&
         ::sched_setaffinity(0, sizeof mask, mask.data()) == 0 &&
         ::sched_getaffinity(0, sizeof mask, mask.data()) == 0 &&
         CPU_COUNT_S(sizeof mask, mask.data()) > previous_cpu_count;
}

std::chrono::seconds get_heartbeat_timeout() {
  constexpr int kDefaultTimeoutSeconds = 30;
  return std::chrono::seconds(
      std::max(1, read_integer_variable("DENOISE_RANK_TIMEOUT").value_or(kDefaultTimeoutSeconds)));
}

}  // namespace denoise::distributed
