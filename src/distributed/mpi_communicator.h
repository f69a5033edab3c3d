#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "distributed/communicator.h"
#include "distributed/heartbeat_monitor.h"
#include "distributed/transport.h"

namespace denoise::distributed {

/// The communicator of the processes that a launcher such as mpirun or srun has started.
///
/// The root rank can save a checkpoint without the other ranks. They therefore only report their
/// signals and errors to it, and keep running until it ends the job.
class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator(std::unique_ptr<Transport> transport, std::chrono::seconds heartbeat_timeout,
                  TerminationHandler on_termination);
  ~MpiCommunicator() override;

  [[nodiscard]] RankInfo get_rank_info() const override { return rank_info_; }
  [[nodiscard]] std::optional<RankFailure> get_failure() const override;
  [[nodiscard]] TrafficStatistics get_traffic() const override { return traffic_; }

  /// Reports a stop signal that this rank received to the root rank. Thread-safe.
  void forward_signal(int signal_number) { monitor_->forward_signal(signal_number); }

  /// On the root rank, returns a signal that another rank has forwarded, or 0. Thread-safe.
  [[nodiscard]] int get_forwarded_signal() const { return monitor_->get_forwarded_signal(); }

  /// Must be the last call on every rank; any thread may make it. The root rank sends
  /// `exit_status` to the other ranks. Any other rank sends `exit_status` and `error_message` to
  /// the root rank and waits for the root's exit status; if that is nonzero, the termination
  /// handler is called.
  void shut_down(int exit_status, const std::string& error_message);

 private:
  /// State that MPI may access for as long as an operation is pending.
  struct Connection {
    std::unique_ptr<Transport> transport;
    std::vector<std::byte> staging_buffer;  // an abandoned collective may still write to it
  };

  void run_collective(Collective collective, std::span<std::byte> buffer) override;
  void exchange_message(Collective collective, std::span<std::byte> buffer);
  void wait_for_collective();

  std::unique_ptr<Connection> connection_;
  RankInfo rank_info_;
  std::unique_ptr<HeartbeatMonitor> monitor_;
  TrafficStatistics traffic_;
  bool is_finalized_ = false;
};

/// Loads the MPI module and connects to the other launched processes; call it at most once per
/// process. Returns null, without loading MPI, if only one process was launched. Throws InputError
/// if this build has no MPI module or the launcher belongs to a different MPI implementation.
std::unique_ptr<MpiCommunicator> create_mpi_communicator(TerminationHandler on_termination);

}  // namespace denoise::distributed
