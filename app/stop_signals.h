#pragma once

#include <array>
#include <csignal>
#include <functional>
#include <stop_token>
#include <thread>

#include "commands/stop_controller.h"
#include "distributed/mpi_communicator.h"

namespace denoise::app {

/// Converts signals, and failures of other ranks, into stop requests. At most one instance may be
/// enabled at a time.
///
/// While it is enabled, each of kSignals requests a stop. A second SIGINT terminates the process,
/// and SIGHUP remains ignored under nohup. Other ranks forward their signals to the root rank,
/// which stops the job.
class StopSignals final : public commands::StopController {
 public:
  /// `communicator` is null for a single process, and otherwise must outlive this object.
  explicit StopSignals(distributed::MpiCommunicator* communicator = nullptr)
      : communicator_(communicator) {}

  [[nodiscard]] std::stop_token get_token() const override { return stop_source_.get_token(); }

  /// A kernel, a read or a collective cannot be interrupted. If a request is still pending after
  /// 3 seconds, a watchdog thread calls `on_timeout` and exits the process.
  void enable_requests(std::function<void()> on_timeout) override;
  void disable_requests() override;

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU};

  void poll_stop_conditions();
  [[noreturn]] void exit_after_timeout(const std::function<void()>& on_timeout);

  distributed::MpiCommunicator* communicator_;
  std::stop_source stop_source_;
  std::array<struct sigaction, kSignals.size()> previous_actions_{};
  std::jthread watchdog_thread_;
};

/// Returns 128 plus the number of the signal that requested the stop.
int get_stop_exit_status();

}  // namespace denoise::app
