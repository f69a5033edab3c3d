#include "distributed/mpi_communicator.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <thread>
#include <tuple>
#include <utility>

#include "core/bytes.h"
#include "core/error.h"
#include "distributed/launcher.h"

namespace denoise::distributed {
namespace {

constexpr size_t kMaxCollectiveBytes = 4 * kMiB;  // bounds the staging buffer

std::unique_ptr<Transport> load_mpi_transport(int process_count) {
  const auto module_path =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename(DENOISE_MPI_MODULE);
  if (!std::filesystem::exists(module_path)) {
    throw InputError(
        "the launcher started {} processes, but this build has no MPI support ({} is missing); "
        "launch one process, or install MPI and rerun `scripts/setup`",
        process_count, module_path.string());
  }
  // MPI's plugins resolve their symbols against the module, which requires RTLD_GLOBAL.
  void* module_handle = ::dlopen(module_path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* factory_symbol =
      module_handle != nullptr ? ::dlsym(module_handle, "denoise_create_mpi_transport") : nullptr;
  if (factory_symbol == nullptr) throw InputError("cannot load MPI: {}", ::dlerror());
  const auto create_transport =
      reinterpret_cast<decltype(&denoise_create_mpi_transport)>(factory_symbol);
  return std::unique_ptr<Transport>(create_transport());
}

}  // namespace

MpiCommunicator::MpiCommunicator(std::unique_ptr<Transport> transport,
                                 std::chrono::seconds heartbeat_timeout,
                                 TerminationHandler on_termination)
    : connection_(std::make_unique<Connection>(Connection{std::move(transport), {}})),
      rank_info_(connection_->transport->get_rank_info()),
      monitor_(std::make_unique<HeartbeatMonitor>(*connection_->transport, heartbeat_timeout,
                                                  std::move(on_termination))) {}

MpiCommunicator::~MpiCommunicator() {
  monitor_.reset();
  // MPI cannot cancel a collective and may access its buffers until the process exits, so an
  // unfinalized connection is leaked deliberately.
  if (!is_finalized_) std::ignore = connection_.release();
}

std::optional<RankFailure> MpiCommunicator::get_failure() const { return monitor_->get_failure(); }

void MpiCommunicator::shut_down(int exit_status, const std::string& error_message) {
  // After a stop or a failure, a collective may be pending, and MPI cannot be finalized.
  if (!monitor_->shut_down(exit_status, error_message)) return;
  connection_->transport->finalize();
  is_finalized_ = true;
}

void MpiCommunicator::run_collective(Collective collective, std::span<std::byte> buffer) {
  // The layout of an all-gather depends on the buffer size, so it cannot be split.
  const size_t max_bytes =
      collective == Collective::kAllGather ? buffer.size() : kMaxCollectiveBytes;
  for (size_t offset = 0; offset < buffer.size(); offset += max_bytes) {
    exchange_message(collective,
                     buffer.subspan(offset, std::min(max_bytes, buffer.size() - offset)));
  }
}

void MpiCommunicator::exchange_message(Collective collective, std::span<std::byte> buffer) {
  std::vector<std::byte>& staging_buffer = connection_->staging_buffer;
  staging_buffer.assign(buffer.begin(), buffer.end());
  connection_->transport->start_collective(collective, staging_buffer);
  wait_for_collective();
  std::ranges::copy(staging_buffer, buffer.begin());
  ++traffic_.message_count;
  traffic_.payload_bytes += std::ssize(buffer);
}

void MpiCommunicator::wait_for_collective() {
  constexpr std::chrono::milliseconds kSpinDuration{20};
  constexpr std::chrono::microseconds kSleepInterval{100};
  // A collective still completes if a rank fails after contributing to it.
  constexpr std::chrono::milliseconds kFailureGracePeriod{500};
  const auto start_time = std::chrono::steady_clock::now();
  while (!connection_->transport->poll_collective()) {
    const auto elapsed_time = std::chrono::steady_clock::now() - start_time;
    if (elapsed_time < kSpinDuration) {
      std::this_thread::yield();
      continue;
    }
    const std::optional<RankFailure> failure = get_failure();
    if (failure && elapsed_time > kFailureGracePeriod) throw RankFailure(*failure);
    std::this_thread::sleep_for(kSleepInterval);
  }
}

std::unique_ptr<MpiCommunicator> create_mpi_communicator(TerminationHandler on_termination) {
  const int process_count = get_launched_process_count();
  if (process_count <= 1) return nullptr;
  std::unique_ptr<Transport> transport = load_mpi_transport(process_count);
  const std::chrono::seconds heartbeat_timeout = get_heartbeat_timeout();
  const int rank_count = transport->get_rank_info().rank_count;
  if (rank_count != process_count) {
    throw InputError(
        "the launcher started {} processes, but MPI_COMM_WORLD has size {}; use the mpirun of the "
        "MPI implementation that this program was built with, or pass srun the matching --mpi "
        "option (pmi2 for MPICH, pmix for Open MPI)",
        process_count, rank_count);
  }
  return std::make_unique<MpiCommunicator>(std::move(transport), heartbeat_timeout,
                                           std::move(on_termination));
}

}  // namespace denoise::distributed
